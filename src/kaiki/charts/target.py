"""The target as a reader thinks of it: for log(price), the price and its changes in percent."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from kaiki.charts.axis import Axis
from kaiki.formula.expression import Call, Name
from kaiki.model.fit import Fit
from kaiki.numerics.arrays import Floats

_NATURAL_LOG_OF_BASE = {"log": 1.0, "log1p": 1.0, "log2": math.log(2), "log10": math.log(10)}


@dataclass(frozen=True)
class Target:
    """Its methods take numbers on the model's own scale."""

    name: str
    log_of_base: float = 0.0  # 0 unless the model fits a logarithm

    @staticmethod
    def of(model: Fit) -> Target:
        node = model.design.variables[-1]
        if not (isinstance(node, Call) and node.function in _NATURAL_LOG_OF_BASE):
            return Target(model.results.target)
        (inner,) = node.arguments
        name = inner.name if isinstance(inner, Name) else inner.text
        if node.function == "log1p":
            name = f"1 + {name}"
        return Target(name, _NATURAL_LOG_OF_BASE[node.function])

    @property
    def is_log(self) -> bool:
        return self.log_of_base > 0

    def values(self, fitted: ArrayLike) -> Floats:
        """Return values of the target in its own units."""
        numbers = np.asarray(fitted, np.float64)
        return np.exp(numbers * self.log_of_base) if self.is_log else numbers

    def changes(self, differences: ArrayLike) -> Floats:
        """Return changes in the target's own units, or in percent if the model fits its log."""
        numbers = np.asarray(differences, np.float64)
        return 100 * np.expm1(numbers * self.log_of_base) if self.is_log else numbers

    def axis(self, *fitted: ArrayLike, prefix: str = "", margin: float = 0.05) -> Axis:
        """Return an axis for the `values` of these numbers."""
        values = [self.values(part) for part in fitted]
        if self.is_log:
            title = f"{prefix}{self.name} (log scale)"
            return Axis.around(title, *values, scale="log", margin=margin)
        return Axis.around(f"{prefix}{self.name}", *values, margin=margin)

    def change_axis(self, *differences: ArrayLike) -> Axis:
        """Return an axis for 0 and the `changes` of these numbers."""
        title = f"Change in {self.name} (%)" if self.is_log else f"Change in {self.name}"
        return Axis.around(title, 0, *map(self.changes, differences))
