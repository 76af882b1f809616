"""What `cells.running_labels` has met in one column, over all the files of a table."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from kaiki.data.label_coder import LabelCoder
from kaiki.numerics.arrays import Ints

if TYPE_CHECKING:
    from kaiki.data.cells.numbering import Numbering


@dataclass(kw_only=True)
class KnownLabels:
    labels_spelled: int = 0  # by the plain reader, counted again in each batch that has them
    holds_for: object = None  # the type and the style that the numbered cells were read under
    numbering: Numbering | None = None  # of the distinct cells
    codes: Ints = field(default_factory=lambda: np.empty(0, np.int32))  # of each numbered cell
    are_numbers_codes: bool = False  # as usually, where each cell has a label to itself
    coder: LabelCoder = field(default_factory=LabelCoder)  # of the labels, which cells may share
