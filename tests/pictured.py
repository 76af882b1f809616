"""Models of every shape that charts must cope with, and ways to read a figure back."""

import numpy as np

import kaiki
from kaiki import SGD, GradientDescent

HOSTILE = [
    "</script><script>window.broken=1</script>",
    "a.b[0]",
    'it\'s "q" \\ ${x} $body',
    "<!--<img src=x onerror=window.broken=1>",
    "__proto__",
    "');window.broken=1;('",
]

_random = np.random.default_rng(0)
_x = _random.uniform(1, 9, 60)
TABLE = {
    "x": _x,
    "z": _random.normal(size=60),
    "twice": 2 * _x,
    "tiny": _x * 1e-12,
    "huge": _x * 1e14 + 1e16,
    "flat": np.ones(60),
    "w": _random.uniform(0.5, 2, 60),
    "g": list("abc") * 20,
    "h": [f"level {i % 10}" for i in range(60)],
    "day": np.datetime64("2024-01-01") + (_x * 40).astype("timedelta64[D]"),
    "y": 3 + np.sin(_x) + _x + _random.normal(size=60) / 3,
}
SHAPES = {
    "mean": ("y ~ 1", {"solver": "gd"}),
    "through zero": ("y ~ 0 + x", {"solver": GradientDescent(0.01, steps=20)}),
    "categories": ("y ~ g + h", {}),
    "crossed": ("y ~ x*g + z^2 + z", {"robust": True}),
    "transformed": ("log(y) ~ log(x) + I(1/z)", {}),
    "weighted": ("y ~ x", {"weights": "w", "solver": SGD(0.005, epochs=3, batch_size=4)}),
    "dated": ("y ~ day", {"degree": "auto"}),
    "aliased": ("y ~ x + twice + flat", {"solver": GradientDescent(0.003, steps=50)}),
    "flat column": ("y ~ flat", {}),
    "flat target": ("flat ~ x", {"solver": "gd"}),
    "perfect": ("twice ~ x", {"solver": GradientDescent(0.03)}),
    "units": ("tiny ~ huge + z", {"solver": "sgd"}),
    "ridge descent": (
        "y ~ x + z",
        {"ridge": 0.5, "solver": GradientDescent(0.1, scale=True, momentum=0.5)},
    ),
    "lasso": ("y ~ x + z + g", {"lasso": 0.2}),
    "all chosen": ("y ~ x", {"lasso": "auto", "ridge": "auto", "degree": "auto"}),
    "no steps": ("y ~ x", {"solver": GradientDescent(0.01, steps=0)}),
    "long": ("y ~ x", {"solver": GradientDescent(1e-5, cost="sum")}),
    "overflow": ("y ~ x", {"solver": GradientDescent(1e200)}),
    "wild updates": ("y ~ x + x^2", {"solver": SGD(0.5)}),
}


def shaped(name):
    formula, options = SHAPES[name]
    return survivor(TABLE, formula, **options)


def survivor(data, target, **options):
    try:
        return kaiki.fit(data, target, **options)
    except kaiki.DivergenceError as error:
        return error.model


def charts(figure):
    return {chart.title: chart for row in figure.rows for chart in row}


def columns(chart, mark):
    """Of each layer with that kind of mark."""
    return [layer.columns for layer in chart.layers if layer.mark["type"] == mark]
