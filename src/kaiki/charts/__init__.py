"""Charts, as data that Vega-Lite draws. Each serves files, notebooks and the report.

- A `chart` has two of `axis` and some layers. A `figure` sets charts in rows, for the `renderer`.
- `plot` says which charts make a picture. Start there.
- `fit`, `effects`, `residuals`, `selection` and `penalty` draw a model, with a `sample` of rows.
- They ask the model through `drivers` (which columns matter), `profile` (a curve along one),
  `contrasts` (differences, with intervals) and `target` (its units).
- `descents` draws a run, and `learning` the learning curves.
"""

from kaiki.charts.figure import Figure
from kaiki.charts.plot import plot_minimization

__all__ = ["Figure", "plot_minimization"]
