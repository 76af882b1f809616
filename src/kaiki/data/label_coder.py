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
        self._own_names: list[str] = []  # the same list, unless that is a reader's running one
        self._code_of: dict[str, int] = {}  # filled only when a second list of names comes
        self._running: Sequence[str] = ()  # the latest running list that was not `names`
        self._running_codes = np.empty(0, np.int32)  # of its names

    def recode(self, labels: Labels) -> Labels:
        """Return the same labels, with the codes that they have in every batch."""
        if not self.names:
            self._own_names = [] if labels.is_running else list(labels.names)
            self.names = labels.names if labels.is_running else self._own_names
            return Labels(labels.codes, self.names, is_running=True)
        if labels.names is self.names:
            return labels

        if not labels.is_running:
            codes = self._look_up(labels.names)
        else:
            known = self._running_codes if labels.names is self._running else np.empty(0, np.int32)
            codes = np.append(known, self._look_up(labels.names[len(known) :]))
            self._running = labels.names
            self._running_codes = codes
        return Labels(np.append(codes, np.int32(-1))[labels.codes], self.names, is_running=True)

    def _look_up(self, names: Sequence[str]) -> np.typing.NDArray[np.int32]:
        """Return the code of each of some distinct names. New ones get the next codes."""
        if self.names is not self._own_names:  # a reader's list is not ours to add to
            self._own_names = list(self.names)
            self.names = self._own_names
        code_of = self._code_of
        if not code_of:
            code_of.update(zip(self.names, range(len(self.names)), strict=True))
        unseen = [name for name in names if name not in code_of]
        code_of.update(zip(unseen, range(len(code_of), len(code_of) + len(unseen)), strict=True))
        self._own_names += unseen
        return np.fromiter(map(code_of.__getitem__, names), np.int32, len(names))
