"""Other names for `charts.sample`."""

from kaiki.charts.sample import Sample as Study
from kaiki.charts.sample import refit
from kaiki.charts.sample import select_rows as picked
from kaiki.charts.sample import take_sample as examine

__all__ = ["Study", "examine", "picked", "refit"]
