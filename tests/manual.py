"""What the manual says of formulas and of a model's columns, worked out from outside."""

import re
import warnings
from pathlib import Path

import kaiki

_FORMULAS_PAGE = (Path(__file__).parents[1] / "docs/formulas.md").read_text("utf-8")
_OTHER_FUNCTIONS = re.search(r"^\| `log\(x\)` \|(.*)", _FORMULAS_PAGE, re.MULTILINE)[1]
FUNCTIONS = sorted(["log", *re.findall(r"`(\w+)`", _OTHER_FUNCTIONS)])


def backticked(name):
    """Write any column's name as a formula takes it."""
    return "`" + name.replace("`", "``") + "`"


def columns_read(model, table):
    """Return the columns of a dict that `predict` cannot do without, in the dict's order."""
    needed = []
    for name in table:
        others = {other: cells[:1] for other, cells in table.items() if other != name}
        try:
            with warnings.catch_warnings(action="ignore", category=kaiki.KaikiWarning):
                model.predict(others | {"never fitted": [0]})
        except kaiki.KaikiError:
            needed.append(name)
    return needed
