"""The section that compares the runs at several learning rates."""

from kaiki.charts.descents.cost import cost_chart
from kaiki.charts.descents.paths import trace_runs
from kaiki.descent.record import DescentRecord
from kaiki.report.page import Page
from kaiki.view.descent import describe_best_rate, rate_columns
from kaiki.view.html import table, tag


def rate_section(page: Page, run: DescentRecord) -> str:
    if not run.by_rate:
        return ""
    said = " ".join([*describe_best_rate(run), f"The next section follows the rate {run.rate:g}."])
    chart = cost_chart(trace_runs(run, ()))
    return page.section(
        "The learning rates", page.grid([chart]), table(rate_columns(run)), tag("p", said)
    )
