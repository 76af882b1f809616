"""Stochastic gradient descent on a whole table, for dense, sparse and categorical rows.

The rows are encoded once (`encoding`) into a shuffle buffer (`shuffle`), and one update
(`kaiki.kernels.sgd_rule`) runs on them: at a given rate (`fixed`), or at its own (`untuned`). The
exact optimum stands beside a run only where it is cheap (`yardstick`).
"""

from kaiki.descent.sgd.fitting import Finished, fit_by_sgd

__all__ = ["Finished", "fit_by_sgd"]
