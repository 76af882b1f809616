"""What every source that is an array of numbers in memory says of itself."""

from collections.abc import Sequence
from typing import Any


class NumberArray:
    """The part of a `Source` that needs no look at the numbers."""

    files = ()
    replayable = True
    spread = None
    na = ()

    def identifies_rows(self, name: str) -> bool:
        return False

    def is_empty(self, name: str) -> bool:
        return False

    def holds_data(self, name: str) -> bool:
        return True

    def holds_booleans(self, name: str) -> bool:
        return False

    def declared_levels(self, name: str) -> Sequence[Any]:
        return ()
