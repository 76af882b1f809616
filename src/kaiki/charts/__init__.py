"""Charts of a fit and of a descent.

Each is defined once, and serves pictures, notebooks and the report.
"""

from kaiki.charts.figure import Figure
from kaiki.charts.function import plot_minimization

__all__ = ["Figure", "plot_minimization"]
