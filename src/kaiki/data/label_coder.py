"""One numbering of a column's labels over all the batches of a table."""

from collections.abc import Sequence

import numpy as np

from kaiki.data.table import Labels


class LabelCoder:
    """Numbers labels from 0 as they come, even those that only dropped rows have.

    For a column with very many labels, call `allow_running_labels` on its source first. Its batches
    then come numbered already, and pass through here at no cost.
    """

    def __init__(self) -> None:
        self.names: Sequence[str] = []  # of each code
        self._code_of: dict[str, int] = {}  # empty while `names` is a reader's running list

    def recode(self, labels: Labels) -> Labels:
        """Return the same labels, with the codes that they have in every batch."""
        if labels.is_running and not self.names:
            self.names = labels.names
        if labels.names is self.names:
            return labels

        code_of = self._code_of
        if not code_of:  # the list so far may be a reader's, which is not ours to add to
            self.names = list(self.names)
            code_of.update(zip(self.names, range(len(self.names)), strict=True))
        assert isinstance(self.names, list)
        unseen = [name for name in labels.names if name not in code_of]
        code_of.update(zip(unseen, range(len(code_of), len(code_of) + len(unseen)), strict=True))
        self.names += unseen
        codes = np.array([*map(code_of.__getitem__, labels.names), -1], np.int32)
        return Labels(codes[labels.codes], self.names, is_running=True)
