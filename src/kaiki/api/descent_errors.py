"""The errors of a descent that fails. Each holds the run, and any exact fit."""

from kaiki.api.descent import Descent, Subject, wrap_descent
from kaiki.api.model import Model
from kaiki.descent.record import RunError
from kaiki.errors import KaikiError
from kaiki.model.fit import Fit


class DescentError(KaikiError):
    """A descent that failed. `descent` holds its path so far.

    From `fit`, `model` is the exact fit with that run as its `descent`, if the exact fit is known.
    Its `plot` and `report` show what went wrong.
    """

    def __init__(self, message: str, descent: Descent, model: Model | None = None) -> None:
        super().__init__(message, descent)  # both, so that it can be pickled
        self.descent = descent
        self.model = model

    def __str__(self) -> str:
        return str(self.args[0])


class DivergenceError(DescentError):
    """A run whose steps grow instead of shrinking. The message says what works."""


class ConvergenceError(DescentError):
    """A run with default settings that could not reach the optimum."""


def wrap_error(error: RunError, subject: Subject = None) -> DescentError:
    kind = DivergenceError if error.descent.status == "diverged" else ConvergenceError
    model = Model(subject) if isinstance(subject, Fit) else None
    return kind(str(error), wrap_descent(error.descent, subject), model)
