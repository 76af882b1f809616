"""Arithmetic that knows nothing about regression: array types, extra precision and threads."""
