"""The tests that drive a browser. As one package, they start each browser only once."""
