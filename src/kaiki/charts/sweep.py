"""Other names for `charts.profile`."""

from kaiki.charts.profile import Profile as Sweep
from kaiki.charts.profile import is_linear_in as straight
from kaiki.charts.profile import only_column as lone_column

__all__ = ["Sweep", "lone_column", "straight"]
