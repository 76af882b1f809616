"""One summary for each group of a table's rows, in one pass."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence

import numpy as np

from kaiki.data import Batch, Labels
from kaiki.formula.design import Design
from kaiki.numerics.arrays import Ints
from kaiki.summary.accumulate import guess_frame, layout_of, sampled, summarise
from kaiki.summary.direct import worth_compiling
from kaiki.summary.products import Precision
from kaiki.summary.summary import Summary, added


def group_keys(design: Design, batch: Batch) -> Labels:
    """Each row's group, with only the names that occur. Several columns' labels are joined as a JSON list."""
    first, *rest = (batch.labels[name] for name, _ in design.by)
    codes, used = _compact(first.codes, len(first.names))
    names = (
        first.names if len(used) == len(first.names) else [first.names[i] for i in used.tolist()]
    )
    if not rest:
        return Labels(codes, names or [""])
    lists = [[name] for name in names]
    for labels in rest:
        size = len(labels.names)
        pairs = np.where(
            (codes < 0) | (labels.codes < 0), -1, codes.astype(np.int64) * size + labels.codes
        )
        codes, used = _compact(pairs, len(lists) * size)
        lists = [[*lists[pair // size], labels.names[pair % size]] for pair in used.tolist()]
    return Labels(codes, [*map(json.dumps, lists)] or [""])


def key_labels(design: Design, keys: Sequence[str]) -> list[Sequence[str]]:
    """The reverse: for each column that makes the groups, its label in each key."""
    return (
        [keys] * len(design.by)
        if len(design.by) < 2
        else list(zip(*json.loads(f"[{','.join(keys)}]"), strict=True))
    )


def _compact(codes: Ints, size: int) -> tuple[Ints, Ints]:
    """Codes below `size` numbered without gaps, and the old code of each. The code -1 stays."""
    if size > 4 * len(codes):
        used, codes = np.unique(np.append(codes, -1), return_inverse=True)
        return codes[:-1] - 1, used[1:]
    present = np.zeros(size + 1, dtype=bool)
    present[codes[: 20 * size]] = True
    if not present[:-1].all():
        present[codes] = True
    used = np.flatnonzero(present[:-1])
    return codes if len(used) == size else np.append(present[:-1].cumsum() - 1, -1)[codes], used


@np.errstate(all="ignore")
def summarise_groups(design: Design, batches: Iterable[Batch]) -> Summary | None:
    """Always in double-double, because among many groups some are sure to need it. The key "" has no rows."""
    done, ledger, rows = None, None, 0
    for batch in batches:
        keys, rows = group_keys(design, batch), rows + batch.size
        if not worth_compiling(rows, len(design.terms) + 1):
            done = added(done, summarise(design, batch, Precision.FULL, keys=keys))
            continue
        from kaiki.summary.ledger import Ledger

        layout = (
            layout_of(design, batch)
            if ledger is None
            else ledger.layout.joined(layout_of(design, batch))
        )
        if ledger is None or not layout.has_cells_of(ledger.layout):
            done = added(done, ledger.summary()) if ledger else done
            ledger = Ledger(layout, guess_frame(sampled(design, batch), len(design.variables)))
        ledger.add(batch, keys)
    return added(done, ledger.summary()) if ledger else done
