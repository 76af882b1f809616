"""What a learner needs beside its model, to go on as if it had never stopped."""

from dataclasses import dataclass

from kaiki.numerics.arrays import Floats, Ints


@dataclass(frozen=True, kw_only=True, eq=False)
class LearnerState:
    """`kaiki.kernels.learner_fields` says what the rows of `table` and the `totals` are."""

    rate: float | None
    decay: float
    scale: bool | None
    half_life: float | None
    totals: Floats
    table: Floats  # (fields, coefficients)
    slot_squares: Floats
    # For each set of categories that make terms, in the order of the terms: the place of each cell
    # that has been seen in the grid of all the model's levels. The table is in this order.
    cells: list[Ints]
