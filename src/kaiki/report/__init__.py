"""The report: one HTML file that works offline."""

from kaiki.report.function import report_minimization

__all__ = ["report_minimization"]
