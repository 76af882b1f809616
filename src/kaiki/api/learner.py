"""A model that continues to learn."""

from __future__ import annotations

import math
from typing import Any, Self

from kaiki.api.descent_errors import wrap_error
from kaiki.api.functions import unwrap
from kaiki.api.model import Model
from kaiki.descent.record import RunError
from kaiki.descent.settings import SGD
from kaiki.errors import UsageError, counted, printable
from kaiki.learner.session import Session
from kaiki.learner.settings import LearnerSettings, check_half_life, check_solver
from kaiki.model.scale import Scale
from kaiki.numerics.arrays import Floats
from kaiki.plan import Options
from kaiki.solve.penalised import Penalty


class Learner:
    """Stochastic gradient descent on rows as they come. Unlike a `Model`, it changes in place.

    formula: as for `kaiki.fit`. With none, the target is the `y` of `learn`, or the last column.
    solver: "sgd" needs no tuning. `SGD(rate=...)` is the plain rule, at that rate.
    half_life: after this many more rows, a row counts half as much. By default all count alike.
    weights: the name of their column, or an expression.
    where, degree, intercept, ridge, standardize: as for `kaiki.fit`, but with no "auto".
    """

    def __init__(
        self,
        formula: str | None = None,
        *,
        solver: str | SGD = "sgd",
        half_life: float | None = None,
        degree: int = 1,
        intercept: bool = True,
        weights: str | None = None,
        where: str | None = None,
        ridge: float = 0,
        standardize: bool = True,
    ) -> None:
        options = Options.check(
            degree=degree, intercept=intercept, ridge=ridge, standardize=standardize
        )
        if options.degree == "auto" or options.ridge == "auto":
            raise UsageError('A learner cannot choose by "auto". Give the degree and the ridge.')
        if not isinstance(formula, str | None) or not isinstance(weights, str | None):
            raise UsageError(
                "A learner takes a formula and the name of a column of weights. Give the rows, "
                "and any values of y or of the weights, to learn()."
            )
        sgd = check_solver(solver)
        settings = LearnerSettings(
            solver=sgd,
            half_life=check_half_life(half_life, sgd),
            degree=options.degree,
            intercept=options.intercept,
            penalty=Penalty(ridge=options.ridge, standardize=options.standardize),
        )
        self._session = Session(formula, weights, settings, where)

    @classmethod
    def resume(cls, model: Model) -> Self:
        """Return a learner that continues from a learner's `model()`, which stays as it is."""
        if not isinstance(model, Model) or unwrap(model).learner is None:
            raise UsageError(
                "Only a model that came from a learner can be resumed. To add rows to a fitted "
                "model, use update."
            )
        learner = cls.__new__(cls)
        learner._session = Session.resume(unwrap(model))
        return learner

    @property
    def n(self) -> int:
        """How many rows have been learned."""
        stream = self._session.stream
        return 0 if stream is None else stream.row_count

    @property
    def rmse(self) -> float:
        """The error of predicting each row before it was learned. Any half-life applies to it."""
        stream = self._session.stream
        return math.nan if stream is None else math.sqrt(stream.mean_square_error)

    def learn(self, data: Any, y: Any = None, *, weights: Any = None) -> Self:
        """Learn any table, or one row as a dict, in the order given. `y` may be given apart.

        A row with a missing cell is left out. After any error, the learner is as it was before.
        """
        try:
            self._session.learn(data, y, weights)
        except RunError as error:
            raise wrap_error(error) from None
        return self

    def predict(self, data: Any, *, scale: str = "fitted", mean: bool = False) -> Floats:
        """Return one prediction for each row. A level that has not been seen has no effect.

        scale: as for `Model.predict`. A learner has no sigma, so it gives no corrected mean.
        """
        predictions = self._session.predict(data)
        if scale == "fitted" and not mean:
            return predictions
        return Scale(scale, mean).convert_for_learner(self._session.design, predictions)

    def model(self) -> Model:
        """Return the model as it now stands. It carries the state that `resume` needs."""
        return Model(self._session.to_fit())

    def __repr__(self) -> str:
        formula = printable(self._session.formula or "no formula yet")
        return f"<Learner: {formula}, {counted(self.n, 'row')}, running RMSE {self.rmse:.4g}>"


def session_of(learner: Learner) -> Session:
    """For the command line, which learns a table batch by batch."""
    return learner._session
