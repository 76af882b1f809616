"""Models as people read them."""
