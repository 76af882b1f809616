"""The objects that users hold. Each wraps a `Fit`, and shows only what the manual describes."""
