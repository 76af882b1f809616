"""The estimator: its parameters, and its fitted attributes."""

from dataclasses import replace
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from kaiki.api.functions import unwrap
from kaiki.api.model import Model
from kaiki.descent.settings import SGD, GradientDescent, solver_settings
from kaiki.errors import DataError, PrecisionError, UsageError, counted, warn
from kaiki.numerics.arrays import Floats
from kaiki.sklearn.fitting import fit_target, learn_target, start_learner, update_target
from kaiki.sklearn.samples import Features, Samples, as_numbers, is_float_array, plain_columns
from kaiki.solve.aliasing.minimum_norm import minimise_norm
from kaiki.solve.solver import solve

_SPARSE_FORMS = ["csr", "csc", "coo"]
# This settles only what the columns determine to 7 digits. LinearRegression gives up at 6.
_FAINT_RIDGE = 1e-14


class Regressor(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Least squares by `kaiki.fit`, in the place of `LinearRegression`.

    degree, ridge, lasso, standardize, solver, errors, lags, robust: as in `kaiki.fit`.
    folds: `kaiki.fit`'s `cv`. It is only a count, whereas scikit-learn's `cv` takes splitters too.
    random_state: draws the folds, and the rows for solver="sgd".
    copy_X, n_jobs, tol, positive: taken so that code written for `LinearRegression` runs. The first
        three change nothing, and `positive=True` is refused.

    After a fit, `model_` is the `kaiki.Model` with all its statistics, or for a y of two dimensions
    a list of them. Where columns are aliased, `model_` gives them 0, while `coef_`,
    `intercept_` and `predict` use the solution whose slopes have the least norm, as
    `LinearRegression` does.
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
        errors: str | None = None,
        lags: int | None = None,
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
        self.errors = errors
        self.lags = lags
        self.robust = robust
        self.copy_X = copy_X
        self.n_jobs = n_jobs
        self.tol = tol
        self.positive = positive

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit each column of y on X."""
        self.__dict__.pop("model_", None)  # or a failure would leave it with the new columns' names
        rows = Samples.of(self._check_features(X, y), y, sample_weight)
        if rows.is_weightless:
            raise DataError("Every sample weight is zero, so there are no rows to fit.")
        self._keep(self._fit_targets(rows, self.solver), is_flat=rows.is_flat)
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. With SGD as the solver, a `kaiki.Learner` makes one update for each, in order.

        With any other solver the result is the exact fit on all the rows so far. What "auto"
        chooses at the first call is kept.
        """
        rows = Samples.of(self._check_features(X, y), y, sample_weight)
        if self.__sklearn_is_fitted__():
            self._keep(self._add(rows), is_flat=not isinstance(self.model_, list))
        elif rows.is_weightless:
            rows.require_finite()
        else:
            self._keep(self._start(rows), is_flat=rows.is_flat)
        return self

    def predict(self, X: Any) -> Floats:
        """Return one prediction for each row, or a row of them if y had two dimensions."""
        models = self._predictors
        features = self._read_features(X)
        if features.is_sparse and all(model.degree == 1 for model in models):
            # The product that a model takes, without turning X into CSR first.
            predictions: Floats = features.values @ self.coef_.T
            predictions += self.intercept_
            if not np.isfinite(predictions).all():
                features.require_finite()
            return predictions
        columns = [features.predict_by(model) for model in models]
        return np.array(columns).T if isinstance(self.model_, list) else columns[0]

    @property
    def coef_(self) -> Floats:
        """The slopes, as `model_.terms` has them after the intercept: each column's powers in turn.

        Targets of a lower degree than others get zeros for the powers that they lack.
        """
        models = self._predictors
        degree = max(model.degree for model in models)
        coef = np.zeros((len(models), self.n_features_in_, degree))
        for row, model in zip(coef, models, strict=True):
            slopes = model.coef[int(unwrap(model).design.intercept) :]
            row[:, : model.degree] = slopes.reshape(-1, model.degree)
        coef.flags.writeable = False  # changing it would change no prediction
        return coef.reshape(len(models), -1) if isinstance(self.model_, list) else coef.ravel()

    @property
    def intercept_(self) -> float | Floats:
        """One for each target. Without an intercept, 0.0."""
        models = self._predictors
        if not unwrap(models[0]).design.intercept:
            return 0.0
        intercepts = np.array([model.coef[0] for model in models])
        return intercepts if isinstance(self.model_, list) else intercepts[0]

    @property
    def rank_(self) -> int:
        """How many slopes are not aliased."""
        model = max(self._models, key=lambda model: model.degree)
        fit = unwrap(model)
        if fit.penalty.applies or fit.summary.is_wide:
            raise AttributeError("A fit with a penalty, or with no summary, has no rank_.")
        if fit.solution.keeps_aliased_terms:
            return int(fit.solution.parameters) - int(fit.design.intercept)
        return len(model.terms) - len(model.aliased) - int(fit.design.intercept)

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

    @property
    def _names(self) -> list[str]:
        return list(getattr(self, "feature_names_in_", ()))

    @property
    def _learner_options(self) -> dict[str, Any]:
        """Those that `Learner` and `fit` both take."""
        return {
            "degree": self.degree,
            "ridge": self.ridge,
            "standardize": self.standardize,
            "intercept": self.fit_intercept,
        }

    def _keep(self, models: list[Model], *, is_flat: bool) -> None:
        self._least_norm = {
            model: _with_least_norm(model) for model in models if _has_many_optima(model)
        }
        self.model_ = models[0] if is_flat else models

    def _check_features(self, X: Any, y: Any) -> Features:
        if y is None:
            raise UsageError("Regressor requires y to be passed, but the target y is None.")
        return self._read_features(X)

    def _read_features(self, X: Any) -> Features:
        """Check X as scikit-learn does, but with no copy and no search for NaN."""
        reset = not self.__sklearn_is_fitted__()
        columns = plain_columns(X)
        if columns or is_float_array(X, ndim=2):
            validate_data(self, X, reset=reset, skip_check_array=True)
            return Features(columns or X)
        checked = validate_data(
            self, X, reset=reset, accept_sparse=_SPARSE_FORMS, ensure_all_finite=False
        )
        return Features(as_numbers(checked))

    def _start(self, rows: Samples) -> list[Model]:
        """Return the models of the first call of `partial_fit`."""
        solver = solver_settings(self.solver)
        if not isinstance(solver, SGD):
            return self._fit_targets(rows, "exact")
        if self.positive or self.lasso or "auto" in (self.degree, self.ridge):
            return self._fit_targets(rows, self.solver)  # only a fit can choose, or say why not
        rows.require_finite()
        options = self._learner_options
        targets = range(len(rows.targets))
        return [start_learner(rows, target, self._names, solver, options) for target in targets]

    def _add(self, rows: Samples) -> list[Model]:
        """Return the models of a later call of `partial_fit`."""
        models = self._models
        if len(rows.targets) != len(models):
            raise DataError(
                f"y has {counted(len(rows.targets), 'column')}, but earlier it had {len(models):,}."
            )
        solver = solver_settings(self.solver)
        if not isinstance(solver, SGD):
            return [update_target(rows, target, model) for target, model in enumerate(models)]
        rows.require_finite()
        if rows.is_weightless:
            return models
        return [
            learn_target(rows, target, self._names, solver, model)
            for target, model in enumerate(models)
        ]

    def _fit_targets(self, rows: Samples, solver: str | GradientDescent | SGD) -> list[Model]:
        if self.positive:
            raise UsageError(
                "Kaiki cannot force coefficients to be positive. For positive=True, use "
                "LinearRegression."
            )
        seed = self._draw_seed()
        options = self._learner_options | {
            "lasso": self.lasso,
            "errors": self.errors,
            "lags": self.lags,
            "robust": self.robust,
            "cv": self.folds,
            "seed": seed,
            "solver": SGD(seed=seed) if solver == "sgd" else solver,
        }
        targets = range(len(rows.targets))
        try:
            return [fit_target(rows, target, self._names, options) for target in targets]
        except PrecisionError:
            if self.ridge or self.lasso or self.robust or self.errors not in (None, "classical"):
                raise
        options |= {"ridge": _FAINT_RIDGE, "standardize": True}
        models = [fit_target(rows, target, self._names, options) for target in targets]
        warn(
            "Some columns are so nearly collinear that their coefficients cannot be found exactly, "
            f"so this fit has ridge={_FAINT_RIDGE:g} and no standard errors. Give a ridge "
            "yourself, or leave such columns out."
        )
        return models

    def _draw_seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))


def _has_many_optima(model: Model) -> bool:
    """Whether other coefficients would fit as well. A run at a given rate stays where it ended."""
    fit = unwrap(model)
    if fit.descent is not None and fit.solution.keeps_aliased_terms:
        return not fit.penalty.applies and (fit.descent.rate is None or fit.descent.tuned)
    return not fit.solution.basis.kept.all() and not fit.equations[0].predicts_any_row


def _with_least_norm(model: Model) -> Model:
    """Return a copy that estimates every row. It serves only to give coefficients and predict."""
    fit = unwrap(model)
    solution = fit.solution
    if solution.keeps_aliased_terms:
        from kaiki.descent.surface import Surface

        (exact,) = solve(fit.summary, fit.penalty)
        if not exact.accuracy.is_usable.all():
            return model
        solution = Surface(fit.summary, exact).without_aliased_terms(solution.coef[0])
    return Model(replace(fit, solutions=[minimise_norm(fit.summary, solution)]))
