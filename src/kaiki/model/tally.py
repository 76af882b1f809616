"""Counts of the rows that a user should hear about after predicting, and the notes on them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from kaiki.data import Labels
from kaiki.errors import counted, quoted
from kaiki.numerics.arrays import Ints

_EXAMPLES = 3


class Tally:
    def __init__(self) -> None:
        self.missing: Counter[str] = Counter()  # by the first column that a row lacks
        self.outside: Counter[str] = Counter()  # by the column that is outside its fitted range
        self.not_estimable = 0
        self.without_weight = 0
        self._unseen: Counter[str] = Counter()  # by the words for what was unseen
        self._examples: defaultdict[str, dict[str, None]] = defaultdict(dict)

    def count_unseen(self, what: str, columns: Sequence[Labels], rows: Ints) -> None:
        """Count rows whose labels in some columns the fit never saw, and keep a few examples."""
        self._unseen[what] += len(rows)
        while len(rows) and len(self._examples[what]) <= _EXAMPLES:
            first = rows[0]
            example = ":".join(labels.names[labels.codes[first]] for labels in columns)
            self._examples[what][example] = None
            differs = [labels.codes[rows] != labels.codes[first] for labels in columns]
            rows = rows[np.any(differs, axis=0)]

    def warnings(self, lead: str = "No prediction") -> Iterator[str]:
        """Yield the notes on NaNs that a caller would not expect from looking at the rows."""
        for what, count in (+self._unseen).items():
            labels = list(self._examples[what])
            examples = ", ".join(map(quoted, labels[:_EXAMPLES]))
            if len(labels) > _EXAMPLES:
                examples += " and more"
            yield f"{lead} for {counted(count, 'row')} with {what}: {examples}."
        if self.not_estimable:
            yield (
                f"{lead} for {counted(self.not_estimable, 'row')} that the fit cannot estimate. "
                "Some terms are aliased, and a new row must keep the relation that they had in the "
                "fitted rows."
            )
        if self.without_weight:
            rows = counted(self.without_weight, "row")
            yield f"No interval for {rows} whose weight is missing or negative."

    def notes(self, lead: str = "No prediction") -> Iterator[str]:
        for name, count in (+self.missing).items():
            yield f"{lead} for {counted(count, 'row')} with no value in {quoted(name)}."
        yield from self.warnings(lead)
        for name, count in (+self.outside).items():
            rows = counted(count, "row")
            yield f"Extrapolated for {rows} with {quoted(name)} outside the fitted range."
