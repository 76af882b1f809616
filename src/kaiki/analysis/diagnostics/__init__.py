"""Checks on a fit's residuals. Read them in this order.

- `run` makes every check in one pass over the rows, and `checks` has what they share.
- The checks are `curvature` (with `curve_sums`), `autocorrelation`, `variance`, `influence` (with
  `by_row`) and `collinearity`.
- `findings` decides which faults to blame. `advice` words them, and `evidence` the statistics.
- `gross_outliers` is the one check of a fit that is not at the least-squares optimum.
"""

from kaiki.analysis.diagnostics.run import Diagnostics, diagnose

__all__ = ["Diagnostics", "diagnose"]
