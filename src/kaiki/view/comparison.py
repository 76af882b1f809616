"""The F-test between two models, as users hold it."""

from kaiki.errors import series
from kaiki.model import comparison
from kaiki.view.html import notebook_table
from kaiki.view.layout import number, p_value


class Comparison(comparison.Comparison):
    def _repr_html_(self) -> str:
        columns = [
            ["Added", series(self.added)],
            ["F", number(self.f_statistic, 4)],
            ["df", str(self.df)],
            ["Error df", str(round(self.df_resid, 1))],
            ["p", p_value(self.p)],
        ]
        return notebook_table(columns, after=[str(self)])
