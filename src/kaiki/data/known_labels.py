"""What `cells.running_labels` has met in one column, over all the files of a table."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(kw_only=True)
class KnownLabels:
    are_many: bool = False
    holds_for: object = None  # the type and the style that the values were read under
    values: Any = None  # the distinct cells so far, in Arrow
    codes: NDArray[np.int32] = field(default_factory=lambda: np.empty(0, np.int32))  # of each value
    names: list[str] = field(default_factory=list)
    code_of: dict[str, int] = field(default_factory=dict)
