"""A fit's diagnostics, as a notebook shows them."""

from kaiki.analysis.diagnostics.run import Diagnostics
from kaiki.view.html import notebook_table
from kaiki.view.layout import number


def diagnostics_html(diagnostics: Diagnostics) -> str:
    """Write the advice, and then the most influential rows."""
    rows = diagnostics.influential
    columns = [
        ["Most influential rows", *(row.place for row in rows)],
        ["Actual", *(number(row.actual, 6) for row in rows)],
        ["Predicted", *(number(row.predicted, 6) for row in rows)],
        ["Cook's distance", *(number(row.cooks_distance, 3) for row in rows)],
        ["Studentized residual", *(number(row.studentized, 3) for row in rows)],
        ["Leverage", *(number(row.leverage, 3) for row in rows)],
    ]
    return notebook_table(columns, before=diagnostics.advice)
