"""Gradient descent on any function, as `kaiki.minimize` runs it."""
