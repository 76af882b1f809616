"""Checks on a fit's residuals. `run` makes them all in one pass, and `advice` words them."""

from kaiki.analysis.diagnostics.run import Diagnostics, diagnose

__all__ = ["Diagnostics", "diagnose"]
