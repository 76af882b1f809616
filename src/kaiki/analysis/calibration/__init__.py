"""Calibration: the x that yields a measured y.

- `inversion` reads the measurements, and reports on those that get no answer.
- `inverse` finds the estimates and their intervals, on the model as a function of x from `fitted`.
- `ends` finds the intervals' ends when all readings share one band, and `bands` for a reading
  that has its own or lies outside the fitted range.
- `curves` tabulates any curve, and `roots` solves for x between two nodes of such a table.
"""

from kaiki.analysis.calibration.inversion import Inversion, invert

__all__ = ["Inversion", "invert"]
