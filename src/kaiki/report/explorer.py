"""The descent explorer, as a section of the page."""

from kaiki.charts.sample import Sample
from kaiki.descent.record import Descent
from kaiki.report.lesson import table_lesson
from kaiki.report.page import Page


def table_explorer(page: Page, sample: Sample, own: Descent) -> str:
    return table_lesson(sample, own)
