"""A fit's diagnostics as users hold them: the record, with its table for a notebook."""

from kaiki.analysis.diagnostics import run
from kaiki.view.html import notebook_table
from kaiki.view.layout import number


class Diagnostics(run.Diagnostics):
    def _repr_html_(self) -> str:
        """Write the advice, and then the most influential rows."""
        rows = self.influential
        columns = [
            ["Most influential rows", *(row.place for row in rows)],
            ["Actual", *(number(row.actual, 6) for row in rows)],
            ["Predicted", *(number(row.predicted, 6) for row in rows)],
            ["Cook's distance", *(number(row.cooks_distance, 3) for row in rows)],
            ["Studentized residual", *(number(row.studentized, 3) for row in rows)],
            ["Leverage", *(number(row.leverage, 3) for row in rows)],
        ]
        return notebook_table(columns, before=self.advice)
