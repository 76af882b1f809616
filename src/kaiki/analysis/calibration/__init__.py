"""Calibration: the x that yields a measured y."""

from kaiki.analysis.calibration.inversion import Inversion, invert

__all__ = ["Inversion", "invert"]
