"""The report: one HTML file that works offline. Read it in this order.

- `model` lists the sections of a fit's report, and `function` those for `minimize`.
- `page` holds the sections and their charts, with the help of `embedding`. In the browser, page.js
  draws the charts, and tooltip.js shows the row behind a point.
- `answer` writes the top of the page. Its `findings` say what each column does: `trends` puts the
  `shapes` of the predictions into sentences, and `wording` the numbers.
- `rates`, `coefficients` and `rows` write the tables.
- `lesson` is the descent explorer.
"""

from kaiki.report.function import report_minimization

__all__ = ["report_minimization"]
