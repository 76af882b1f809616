"""Kaiki as a scikit-learn estimator."""

import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np

from kaiki.api.functions import unwrap
from kaiki.api.model import Model
from kaiki.descent.settings import SGD, GradientDescent
from kaiki.errors import DataError, KaikiWarning, PrecisionError, UsageError, counted
from kaiki.numerics.arrays import Floats
from kaiki.solve.aliasing.minimum_norm import minimise_norm
from kaiki.summary.summary import Summary

try:
    from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
    from sklearn.utils import check_consistent_length, check_random_state
    from sklearn.utils.validation import check_is_fitted, validate_data

    from kaiki.sklearn.samples import Features, Samples, as_numbers, numbers, plain_columns
except ImportError as error:
    raise ImportError(
        f'kaiki.sklearn needs the extra "sklearn" ({error}). In a clone of Kaiki, run: pip install ".[sklearn]"'
    ) from None

__all__ = ["Regressor"]

_SPARSE = ["csr", "csc", "coo"]
_FAINT_RIDGE = (
    1e-14  # it settles only what the columns determine to 7 digits; LinearRegression gives up at 6
)


class Regressor(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Least squares by `kaiki.fit`, in the place of `LinearRegression`.

    degree, ridge, lasso, standardize, solver, robust: as in `kaiki.fit`.
    folds: `kaiki.fit`'s `cv`. It is only a count, whereas in scikit-learn a `cv` takes splitters too.
    random_state: draws the folds, and the rows for solver="sgd".
    copy_X, n_jobs, tol, positive: taken so that code written for `LinearRegression` runs. The first three change
        nothing, and `positive=True` is refused.

    After a fit, `model_` is the `kaiki.Model` with all its statistics, or for a y of two dimensions a list of them.
    Where columns are aliased, `model_` gives them 0, while `coef_`, `intercept_` and `predict` use
    the solution whose slopes have the least norm, as `LinearRegression` does.
    """

    model_: Model | list[Model]

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        degree: int | Literal["auto"] = 1,
        ridge: float | Literal["auto"] = 0,
        lasso: float | Literal["auto"] = 0,
        standardize: bool = True,
        solver: str | GradientDescent | SGD = "exact",
        folds: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
        robust: bool = False,
        copy_X: bool = True,
        n_jobs: int | None = None,
        tol: float = 1e-6,
        positive: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.degree = degree
        self.ridge = ridge
        self.lasso = lasso
        self.standardize = standardize
        self.solver = solver
        self.folds = folds
        self.random_state = random_state
        self.robust = robust
        self.copy_X = copy_X
        self.n_jobs = n_jobs
        self.tol = tol
        self.positive = positive

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit each column of y on X."""
        self.__dict__.pop(
            "model_", None
        )  # or a failure would leave the old model with the new columns' names
        rows = self._rows(X, y, sample_weight)
        if rows.weightless:
            raise DataError("Every sample weight is zero, so there are no rows to fit.")
        self._keep(self._started(rows, self.solver))
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The result is the exact fit on all the rows so far, whatever the solver.

        The parameters are read at the first call, and what "auto" chooses there is kept.
        """
        rows = self._rows(X, y, sample_weight)
        if self.__sklearn_is_fitted__():
            models = self._models
            if len(rows.targets) != len(models):
                raise DataError(
                    f"y has {counted(len(rows.targets), 'column')}, but earlier it had {len(models):,}."
                )
            models = [
                rows.added_to(model, target)
                for model, target in zip(models, rows.targets, strict=True)
            ]
            self._keep(models if isinstance(self.model_, list) else models[0])
        elif rows.weightless:
            rows.require_finite()
        else:
            self._keep(self._started(rows, "exact"))
        return self

    def predict(self, X: Any) -> Floats:
        """One prediction for each row, or a row of them if y had two dimensions."""
        models = self._predictors
        features = self._features(X)
        if features.is_sparse and all(model.degree == 1 for model in models):
            # The product that a model takes, without turning X into CSR first.
            predictions: Floats = features.values @ self.coef_.T
            predictions += self.intercept_
            if not np.isfinite(predictions).all():
                features.require_finite()
            return predictions
        columns = [features.predicted_by(model) for model in models]
        return np.array(columns).T if isinstance(self.model_, list) else columns[0]

    @property
    def coef_(self) -> Floats:
        """The slopes, as `model_.terms` has them after the intercept: each column's powers in turn.

        Targets of a lower degree than others get zeros for the powers that they lack.
        """
        models = self._predictors
        coef = np.zeros((len(models), self.n_features_in_, max(model.degree for model in models)))
        for row, model in zip(coef, models, strict=True):
            row[:, : model.degree] = model.coef[unwrap(model).design.intercept :].reshape(
                -1, model.degree
            )
        coef.flags.writeable = False  # changing it would change no prediction
        return coef.reshape(len(models), -1) if isinstance(self.model_, list) else coef.ravel()

    @property
    def intercept_(self) -> float | Floats:
        """One for each target. Without an intercept, 0.0."""
        models = self._predictors
        if not unwrap(models[0]).design.intercept:
            return 0.0
        return (
            np.array([model.coef[0] for model in models])
            if isinstance(self.model_, list)
            else models[0].coef[0]
        )

    @property
    def rank_(self) -> int:
        """How many slopes are not aliased."""
        model = max(self._models, key=lambda model: model.degree)
        if unwrap(model).penalty.applies or unwrap(model).summary.is_wide:
            raise AttributeError("A penalised or very wide fit has no rank_.")
        return len(model.terms) - len(model.aliased) - unwrap(model).design.intercept

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def _models(self) -> list[Model]:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self.model_ if isinstance(self.model_, list) else [self.model_]

    @property
    def _predictors(self) -> list[Model]:
        """The models, with the least-norm solution in the place of any that is not unique."""
        return [self._least_norm.get(model, model) for model in self._models]

    def _keep(self, fitted: Model | list[Model]) -> None:
        models = fitted if isinstance(fitted, list) else [fitted]
        deficient = [
            model for model in models if model.aliased and not unwrap(model).equations[0].is_unique
        ]
        self._least_norm = {model: _with_least_norm(model) for model in deficient}
        self.model_ = fitted

    def _features(self, X: Any) -> Features:
        """Checked as scikit-learn checks them, but with no copy and no search for gaps."""
        reset = not self.__sklearn_is_fitted__()
        if columns := plain_columns(X):
            validate_data(self, X, reset=reset, skip_check_array=True)
            return Features(columns)
        return Features(
            as_numbers(
                validate_data(self, X, reset=reset, accept_sparse=_SPARSE, ensure_all_finite=False)
            )
        )

    def _rows(self, X: Any, y: Any, weights: Any) -> Samples:
        if y is None:
            raise UsageError("Regressor requires y to be passed, but the target y is None.")
        features, values = self._features(X), numbers(y, "y")
        if weights is not None:
            weights = numbers(
                np.full(len(values), weights) if np.isscalar(weights) else weights, "sample_weight"
            )
            if weights.shape != values.shape[:1]:
                raise DataError(
                    f"sample_weight needs one value for each of y's {len(values):,}, not {weights.shape}."
                )
        check_consistent_length(features.pieces[0], values)
        targets = list(np.atleast_2d(values.T))
        labels = getattr(y, "columns", [getattr(y, "name", None)] * len(targets))
        names = [label if isinstance(label, str) and label.strip() else "y" for label in labels]
        return Samples(features, targets, names, weights, flat=values.ndim == 1)

    def _started(self, rows: Samples, solver: str | GradientDescent | SGD) -> Model | list[Model]:
        if self.positive:
            raise UsageError(
                "Kaiki cannot hold the coefficients above 0. For positive=True, use LinearRegression."
            )
        state = self.random_state
        seed = int(
            state if isinstance(state, Integral) else check_random_state(state).randint(2**31 - 1)
        )
        options = {
            name: getattr(self, name)
            for name in ("degree", "ridge", "lasso", "standardize", "robust")
        }
        options |= {"intercept": self.fit_intercept, "cv": self.folds, "seed": seed}
        options["solver"] = SGD(seed=seed) if solver == "sgd" else solver
        names = list(getattr(self, "feature_names_in_", ()))
        try:
            models = [rows.fitted(target, names, options) for target in range(len(rows.targets))]
        except PrecisionError:
            if self.ridge or self.lasso or self.robust:
                raise
            options |= {"ridge": _FAINT_RIDGE, "standardize": True}
            models = [rows.fitted(target, names, options) for target in range(len(rows.targets))]
            warnings.warn(
                "Some columns so nearly repeat others that their coefficients cannot be found exactly, so this fit has "
                f"ridge={_FAINT_RIDGE:g} and no standard errors. Give a ridge yourself, or leave such columns out.",
                KaikiWarning,
                stacklevel=3,
            )
        return models[0] if rows.flat else models


def _with_least_norm(model: Model) -> Model:
    """A copy that serves only for its coefficients and predictions, and estimates every row."""
    solution = minimise_norm(unwrap(model).summary, unwrap(model).solution)
    return Model(replace(unwrap(model), solutions=[solution]))
