"""Deciding what a fit will do before it reads any rows, for Python and the command line alike.

`options` checks each setting, `arguments` opens the table and finds the formula, `refusals` lists
the combinations that cannot be done, and `route` puts them together as a `Plan`.
"""

from kaiki.plan.options import Options
from kaiki.plan.route import Plan, Route, make_plan

__all__ = ["Options", "Plan", "Route", "make_plan"]
