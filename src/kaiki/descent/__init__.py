"""Gradient descent: on the summary, on shuffled rows, and on any function."""
