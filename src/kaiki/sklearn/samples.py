"""X, y and weights by scikit-learn's rules, as tables for `kaiki.fit`. Nothing is copied or searched for gaps."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils import assert_all_finite, check_array

from kaiki.api.functions import unwrap
from kaiki.api.model import Model
from kaiki.data import Kind, open_source
from kaiki.data.spelling import free_name
from kaiki.errors import DataError, KaikiError
from kaiki.fitting import fit
from kaiki.formula.expression import Name
from kaiki.formula.terms import MAX_FEATURES
from kaiki.model.prediction import Predictor
from kaiki.model.reading import open_new_rows
from kaiki.numerics.arrays import Floats
from kaiki.summary.rearrange import reorder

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

    def predicted_by(self, model: Model) -> Floats:
        predictor = Predictor(unwrap(model))
        with _refusing_gaps(self.require_finite):
            predictions = predictor.predict_all(
                open_new_rows(unwrap(model), self.table_for(model))
            ).mean
            if predictor.tally.missing.total():
                raise DataError("X has missing values.")
        return predictions

    def table_for(self, model: Model) -> Any:
        """Columns go by position, as they do in scikit-learn."""
        if not isinstance(self.values, list):
            return self.values
        if unwrap(model).design.matrix_width:
            return np.column_stack(self.values)
        return dict(zip(unwrap(model).design.input_order, self.values, strict=True))

    def require_finite(self) -> None:
        for piece in self.pieces:
            assert_all_finite(piece, input_name="X", estimator_name="Regressor")


@dataclass(frozen=True)
class Samples:
    features: Features
    targets: list[Any]
    target_names: list[str]
    weights: Any
    flat: bool  # whether y has one dimension

    @property
    def weightless(self) -> bool:
        return self.weights is not None and self.weights[0] == 0 and not self.weights.any()

    def fitted(self, target: int, names: list[str], options: dict[str, Any]) -> Model:
        X, y = self.features.values, self.targets[target]
        if isinstance(X, list) and not names:  # a frame that this scikit-learn finds no names in
            X = np.column_stack(X)
        if not 0 < len(names) <= _MOST_NAMED or self.features.is_sparse:
            return self._without_gaps(lambda: fit(X, y, weights=self.weights, **options))
        table = dict(zip(names, X if isinstance(X, list) else X.T, strict=True))
        table[free_name(self.target_names[target], table)] = y
        # Every term is written out, since a dot would leave out a column whose name looks like an index's.
        *terms, left = (Name(name).text for name in open_source(table).names)
        formula = f"{left} ~ {' + '.join(terms)}"
        return self._without_gaps(lambda: fit(table, formula, weights=self.weights, **options))

    def added_to(self, model: Model, y: Any) -> Model:
        weights, design = self.weights, unwrap(model).design
        if weights is None and design.weights is not None:
            weights = np.ones(len(y))
        elif (
            weights is not None and design.weights is None
        ):  # the earlier rows each had a weight of 1
            name = free_name("weights", design.numbers)
            design = replace(design, weights=name, numbers={**design.numbers, name: Kind.NUMBER})
            fitted = unwrap(model)
            fitted.summary.require_gram("Updates")
            model = Model(replace(fitted, summary=reorder(fitted.summary, design)))
        return self._without_gaps(
            lambda: model.update(self.features.table_for(model), y, weights=weights)
        )

    def require_finite(self) -> None:
        self.features.require_finite()
        for target in self.targets:
            assert_all_finite(target, input_name="y")
        if self.weights is not None:
            assert_all_finite(self.weights, input_name="sample_weight")

    def _without_gaps(self, work: Callable[[], Model]) -> Model:
        with _refusing_gaps(self.require_finite):
            model = work()
            if unwrap(model).summary.stats.dropped.keys() - {
                None
            }:  # None counts the rows of weight 0
                raise DataError("X, y or sample_weight has missing values.")
        return model


@contextmanager
def _refusing_gaps(require_finite: Callable[[], None]) -> Iterator[None]:
    """Kaiki finds gaps at no cost, so scikit-learn's search is run only after a failure, for its message."""
    try:
        yield
    except KaikiError:
        require_finite()
        raise


def plain_columns(X: Any) -> list[Any]:
    """Views of a frame's columns, if they are named and all hold numbers. Making one array of them would copy."""
    names = list(getattr(X, "columns", ()))
    if (
        not 0 < len(names) <= _MOST_NAMED
        or not all(isinstance(name, str) for name in names)
        or hasattr(X, "sparse")
    ):
        return []
    columns = [np.asarray(X[name]) for name in names]
    return (
        columns if all(x.dtype.kind in "biuf" and x.ndim == 1 and x.size for x in columns) else []
    )


def numbers(values: Any, name: str) -> Any:
    return as_numbers(
        check_array(values, ensure_2d=False, ensure_all_finite=False, input_name=name)
    )


def as_numbers(values: Any) -> Any:
    """Dates and durations count in their own unit, as in scikit-learn, and not in days."""
    if values.dtype == object:  # some versions of scikit-learn let pandas' text through
        return values.astype(np.float64)
    return (
        np.where(np.isnat(values), np.nan, values.astype(np.float64))
        if values.dtype.kind in "mM"
        else values
    )
