"""Calibration: the x that yields a measured y.

- `inversion` reads the measurements, and reports on those that get no answer.
- `inverse` finds the estimates and their intervals, on the model as a function of x from `fitted`.
- `ends` finds the intervals' ends when all readings have one weight, and `bands` when they differ.
- `curves` tabulates any curve, and `roots` solves for x between two nodes of such a table.
"""

from kaiki.analysis.calibration.inversion import Inversion, invert

__all__ = ["Inversion", "invert"]
