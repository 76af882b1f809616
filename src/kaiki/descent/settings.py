"""The settings of the two descents."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias

import numpy as np

from kaiki.errors import UsageError, counted, listed, short_repr
from kaiki.numerics.arrays import Floats


@dataclass(frozen=True)
class GradientDescent:
    """Batch descent, θ ← θ − rate·∇J. With no `rate`, it chooses the rate and any momentum itself.

    rate: several of them make a run at each. The best is the result, and has all in `by_rate`.
    steps: how many to take; with `tol`, the most to take.
    tol: stop when a step changes the cost by less than this.
    start: the first θ, in the terms' order and the user's units. One number serves for all.
    momentum: the share of each step that is added to the next, from 0 up to 1.
    scale: whether to standardise the columns first. By default, only when no rate is given.
    orthogonal: whether also to centre each variable before multiplying it, and to make its powers
        orthogonal. By default, only when no rate is given and the run would otherwise be slow.
    cost: "mean" is J = Σr²/(2m), and "sum" is E = Σr²/2.
    """

    rate: float | Sequence[float] | None = None
    _: KW_ONLY
    steps: int | None = None
    tol: float | None = None
    start: float | Sequence[float] | None = None
    momentum: float = 0.0
    scale: bool | None = None
    orthogonal: bool | None = None
    cost: Literal["mean", "sum"] = "mean"

    def __post_init__(self) -> None:
        object.__setattr__(self, "rate", check_rates(self.rate))
        check_settings(self, steps=COUNT, tol=NOT_NEGATIVE, momentum=SHARE, cost=("mean", "sum"))
        if self.orthogonal and self.scale is False:
            raise UsageError("Orthogonal columns are scaled. Leave out one of the two settings.")
        _freeze_start(self)

    @property
    def plain(self) -> bool:
        """Whether the plain rule is asked for. Without a rate it then runs at the best one."""
        return self.rate is not None or self.momentum > 0 or self.scale is False


@dataclass(frozen=True)
class SGD:
    """Stochastic descent, θ ← θ − rate·(f(x) − y)·x on random rows. It needs no `rate`.

    epochs: how many times to go through the rows; with `tol`, the most times.
    tol: stop when an epoch changes the cost by less than this.
    decay: the rate at update t, counted from 0, is rate/(1 + decay·t).
    batch_size: how many rows' gradients each update averages.
    sampling: "shuffle" takes every row once an epoch, and "replace" draws a fresh row each time.
    seed: runs with the same seed repeat; None gives a new run each time.
    rate, start, scale: as for `GradientDescent`.
    """

    rate: float | Sequence[float] | None = None
    _: KW_ONLY
    epochs: int | None = None
    tol: float | None = None
    decay: float = 0.0
    batch_size: int | None = None
    sampling: Literal["shuffle", "replace"] = "shuffle"
    seed: int | None = 0
    start: float | Sequence[float] | None = None
    scale: bool | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "rate", check_rates(self.rate))
        check_settings(self, epochs=COUNT, tol=NOT_NEGATIVE, decay=NOT_NEGATIVE, seed=COUNT)
        check_settings(self, batch_size=POSITIVE_COUNT, sampling=("shuffle", "replace"))
        _freeze_start(self)

    @property
    def plain(self) -> bool:
        """Whether the plain rule is asked for. Without a rate it then runs at the best one."""
        return self.rate is not None or self.decay > 0 or self.scale is False


Settings: TypeAlias = GradientDescent | SGD | None  # None stands for the exact solver


def check_rates(given: Any) -> float | tuple[float, ...] | None:
    """Return no rate, one rate, or a tuple of two or more different ones."""
    if given is None:
        return None
    is_list = isinstance(given, list | tuple) or (isinstance(given, np.ndarray) and given.ndim > 0)
    values = list(given) if is_list else [given]
    if not values or not all(map(POSITIVE.holds, values)):
        raise UsageError(f"rate is {POSITIVE.description}, not {short_repr(given)}.")
    rates = tuple(dict.fromkeys(map(float, values)))
    return rates if len(rates) > 1 else rates[0]


def only_rate(settings: GradientDescent | SGD) -> float | None:
    """Return the rate of a single run."""
    if isinstance(settings.rate, Sequence):
        raise UsageError("A learner takes one rate. To compare rates, use fit with the sgd solver.")
    return settings.rate


def standardises(settings: GradientDescent | SGD) -> bool:
    """Whether the plain rule runs on standardised columns."""
    if isinstance(settings, GradientDescent) and settings.orthogonal:
        return True
    return settings.rate is None if settings.scale is None else settings.scale


def solver_settings(solver: object) -> Settings:
    if isinstance(solver, str) and solver == "exact":
        return None
    if isinstance(solver, GradientDescent | SGD):
        return solver
    if isinstance(solver, str) and solver in ("gd", "sgd"):
        return GradientDescent() if solver == "gd" else SGD()
    raise UsageError(
        'The solver is "exact", "gd", "sgd", GradientDescent(...) or SGD(...), not '
        f"{short_repr(solver)}."
    )


def read_start(given: float | Sequence[float] | None, names: Sequence[str]) -> Floats:
    """Return the first θ, with one number for each term's name."""
    values = np.array(given or 0.0, np.float64).ravel()
    if len(values) not in (1, len(names)):
        raise UsageError(
            f"start has {counted(len(values), 'number')}, but there is one for each term: "
            f"{listed(names)}."
        )
    return np.broadcast_to(values, len(names)).copy()


@dataclass(frozen=True)
class Range:
    description: str
    kind: type
    least: float
    below: float = math.inf

    def holds(self, value: Any) -> bool:
        number: Any = value
        return isinstance(value, self.kind) and bool(self.least <= number < self.below)


POSITIVE = Range("a positive number", Real, math.ulp(0))
NOT_NEGATIVE = Range("a number, 0 or more", Real, 0)
SHARE = Range("at least 0 and less than 1", Real, 0, 1)
COUNT = Range("a whole number, 0 or more", Integral, 0, 2**63)
POSITIVE_COUNT = Range("a whole number, 1 or more", Integral, 1, 2**63)


def check_settings(settings: object, **rules: Range | tuple[str, ...]) -> None:
    """Refuse a setting that breaks its rule, and make numbers Python's own."""
    for name, rule in rules.items():
        value: Any = getattr(settings, name)
        if isinstance(rule, tuple):
            if value not in rule:
                choices = " or ".join(map(repr, rule))
                raise UsageError(f"{name} is {choices}, not {short_repr(value)}.")
            continue
        may_be_none = name == "seed" or getattr(type(settings), name, 0) is None
        if value is None and may_be_none:
            continue
        if not rule.holds(value):
            raise UsageError(f"{name} is {rule.description}, not {short_repr(value)}.")
        object.__setattr__(settings, name, int(value) if rule.kind is Integral else float(value))


def finite_numbers(start: object) -> Floats:
    try:
        values = np.array(start, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        values = np.array(np.nan)
    if not values.size or not np.isfinite(values).all():
        raise UsageError(f"start takes finite numbers, not {short_repr(start)}.")
    return values


def _freeze_start(settings: GradientDescent | SGD) -> None:
    if settings.start is not None:
        numbers = tuple(finite_numbers(settings.start).ravel().tolist())
        object.__setattr__(settings, "start", numbers)
