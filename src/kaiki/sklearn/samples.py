"""X, y and weights by scikit-learn's rules, as tables. Nothing is copied or searched for NaN."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import assert_all_finite, check_array, check_consistent_length

from kaiki.api.functions import unwrap
from kaiki.api.model import Model
from kaiki.data.spelling import free_name
from kaiki.errors import DataError, KaikiError
from kaiki.formula.expression import Name
from kaiki.formula.terms import MAX_FEATURES
from kaiki.model.reading import open_new_rows
from kaiki.model.scale import FITTED, ScaledPredictor
from kaiki.numerics.arrays import Floats
from kaiki.sources import open_source

_MOST_NAMED = MAX_FEATURES - 2  # a wider frame is fitted as a matrix, whose columns have no names


@dataclass(frozen=True)
class Features:
    values: Any  # an array, a sparse matrix, or the list of a frame's columns

    @property
    def pieces(self) -> list[Any]:
        return self.values if isinstance(self.values, list) else [self.values]

    @property
    def is_sparse(self) -> bool:
        return hasattr(self.values, "tocsr")

    def predict_by(self, model: Model) -> Floats:
        predictor = ScaledPredictor(unwrap(model), FITTED)
        with explain_missing(self.require_finite):
            source = open_new_rows(unwrap(model), self.table_for(model))
            predictions = predictor.predict_all(source).value
            if predictor.tally.missing.total():
                raise DataError("X has missing values.")
        return predictions

    def table_for(self, model: Model) -> Any:
        """Columns go by position, as they do in scikit-learn."""
        design = unwrap(model).design
        if not isinstance(self.values, list):
            return self.values
        if design.matrix_width:
            return np.column_stack(self.values)
        return dict(zip(design.input_order, self.values, strict=True))

    def require_finite(self) -> None:
        for piece in self.pieces:
            assert_all_finite(piece, input_name="X", estimator_name="Regressor")


@dataclass(frozen=True, kw_only=True)
class Samples:
    features: Features
    targets: list[Any]
    target_names: list[str]
    weights: Any
    is_flat: bool  # whether y has one dimension

    @staticmethod
    def of(features: Features, y: Any, weights: Any) -> Samples:
        values = _read_numbers(y, "y")
        if np.isscalar(weights):
            weights = np.full(len(values), weights)
        if weights is not None:
            weights = _read_numbers(weights, "sample_weight")
            if weights.shape != values.shape[:1]:
                raise DataError(
                    f"sample_weight needs one value for each of y's {len(values):,}, not "
                    f"{weights.shape}."
                )
        check_consistent_length(features.pieces[0], values)
        targets = list(np.atleast_2d(values.T))
        labels = getattr(y, "columns", [getattr(y, "name", None)] * len(targets))
        return Samples(
            features=features,
            targets=targets,
            target_names=[x if isinstance(x, str) and x.strip() else "y" for x in labels],
            weights=weights,
            is_flat=values.ndim == 1,
        )

    @property
    def is_weightless(self) -> bool:
        return self.weights is not None and self.weights[0] == 0 and not self.weights.any()

    def as_table(self, target: int, names: list[str]) -> tuple[Any, Any]:
        """Return the first two arguments of `kaiki.fit`: a table and a formula, or X and y."""
        X = self.features.values
        y = self.targets[target]
        if isinstance(X, list) and not names:  # a frame that this scikit-learn finds no names in
            X = np.column_stack(X)
        if not 0 < len(names) <= _MOST_NAMED or self.features.is_sparse:
            return X, y
        table = dict(zip(names, X if isinstance(X, list) else X.T, strict=True))
        table[free_name(self.target_names[target], table)] = y
        # A dot would leave out a column whose name looks like an index's.
        *terms, left = (Name(name).text for name in open_source(table).names)
        return table, f"{left} ~ {' + '.join(terms)}"

    def require_finite(self) -> None:
        self.features.require_finite()
        for target in self.targets:
            assert_all_finite(target, input_name="y")
        if self.weights is not None:
            assert_all_finite(self.weights, input_name="sample_weight")


@contextmanager
def explain_missing(require_finite: Callable[[], None]) -> Iterator[None]:
    """Kaiki finds NaN at no cost. scikit-learn searches only after a failure, for its message."""
    try:
        yield
    except KaikiError:
        require_finite()
        raise


def plain_columns(X: Any) -> list[Any]:
    """Return views of a frame's columns, if they are named and all hold numbers, or else none."""
    names = list(getattr(X, "columns", ()))
    if not 0 < len(names) <= _MOST_NAMED or hasattr(X, "sparse"):
        return []
    if not all(isinstance(name, str) for name in names):
        return []
    columns = [np.asarray(X[name]) for name in names]
    if all(x.dtype.kind in "biuf" and x.ndim == 1 and x.size for x in columns):
        return columns
    return []


def as_numbers(values: Any) -> Any:
    """Dates and durations count in their own unit, as in scikit-learn, and not in days."""
    if values.dtype == object:  # some versions of scikit-learn let pandas' text through
        return values.astype(np.float64)
    if values.dtype.kind in "mM":
        return np.where(np.isnat(values), np.nan, values.astype(np.float64))
    return values


def is_float_array(values: Any, *, ndim: int) -> bool:
    """Whether `check_array` would change nothing. It takes a tenth of a small fit's time."""
    is_plain = type(values) is np.ndarray and values.dtype.kind == "f"
    return is_plain and values.ndim == ndim and values.size > 0


def _read_numbers(values: Any, name: str) -> Any:
    if is_float_array(values, ndim=1):
        return values
    checked = check_array(values, ensure_2d=False, ensure_all_finite=False, input_name=name)
    return as_numbers(checked)
