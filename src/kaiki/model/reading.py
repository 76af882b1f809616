"""Opening a table for a model, to be read as the fitted one was."""

from typing import Any, Protocol

from kaiki.data import Source, open_source
from kaiki.data.matrix import Matrix, is_matrix
from kaiki.data.memory import column_names
from kaiki.data.pairing import find_own_column
from kaiki.data.style import Conventions
from kaiki.errors import DataError, UsageError, counted, listed, quoted
from kaiki.formula.design import Design
from kaiki.formula.expression import names


class Reader(Protocol):
    """A model, or a set of groups."""

    @property
    def design(self) -> Design: ...

    @property
    def conventions(self) -> Conventions: ...


def open_for(
    model: Reader,
    data: Any,
    y: Any = None,
    weights: Any = None,
    *,
    by: Any = None,
    labelled: bool = False,
    certain: bool = False,
) -> Source:
    """If the table is `labelled` with the target, then `y` and `weights` may be given apart from it, as to `fit`.

    An update is `certain` of its sheet, because the wrong rows could not be taken out again.
    """
    design, extra = model.design, {}
    target = names(design.variables[-1]) if labelled else []
    given = (
        ("y", y, target),
        ("weights", weights, [design.weights] if design.weights else []),
        ("by", by, [x for x, _ in design.by]),
    )
    for role, values, columns in given:
        if values is None or (
            isinstance(values, list | tuple)
            and len(values) == len(columns)
            and list(values) == columns
        ):
            continue
        if not columns:
            raise UsageError("This model was fitted without weights.")
        if isinstance(values, str) and [values] == columns:
            continue
        if isinstance(values, str) or len(columns) > 1:
            raise UsageError(
                f"This model reads {role} from {listed(columns)}. Name the table's columns so."
            )
        if role == "weights" and _has_another_role(design, columns[0]):
            if find_own_column(data, values) == columns[0]:
                continue
            raise UsageError(
                f"This model's weights are the column {quoted(columns[0])}, which its formula or "
                "groups use too, so other weights cannot take its place. Leave out weights."
            )
        extra[str(columns[0])] = values
    order = [name for name in design.input_order if name not in extra]
    options: dict[str, Any] = {
        "na": design.na,
        "conventions": model.conventions,
        "certain": certain,
    }
    if is_matrix(data, 1 if design.matrix_width else 2**62):
        if design.matrix_width not in (0, data.shape[1]):
            raise DataError(
                f"The table has {counted(data.shape[1], 'column')}, but the model needs {design.matrix_width:,}."
            )
        return Matrix(data, extra, positional=() if labelled and y is None else order, **options)
    order = order or column_names(design.matrix_width)
    wanted = [*order, *(name for name in target if name not in extra)]
    return open_source(
        data, wanted, extra=extra, positional=() if labelled and y is None else order, **options
    )


def _has_another_role(design: Design, weights: str) -> bool:
    return weights in design.input_order or weights in names(design.variables[-1])
