"""Ridge and lasso.

`terms` poses the problem, `solver` solves it, and `path` serves many strengths.
"""

from kaiki.solve.penalised.terms import Penalty

__all__ = ["Penalty"]
