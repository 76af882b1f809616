"""Opens any table: in this process, or on the Dask cluster where it lies."""

from collections.abc import Sequence
from typing import Any

from kaiki.data.file import File
from kaiki.data.source import make_rules, open_local
from kaiki.data.style import Conventions
from kaiki.data.table import Source
from kaiki.data.tables import Extra
from kaiki.errors import KaikiError


def open_source(
    data: Any,
    wanted: Sequence[str] = (),
    *,
    na: Sequence[str] = (),
    extra: Extra = None,
    positional: Sequence[str] = (),
    conventions: Conventions | None = None,
    certain: bool = False,
) -> Source:
    """Do what `kaiki.data.open_source` does, for a Dask collection or a cluster's files too."""
    rules = make_rules(data, na, conventions, certain)
    has_scheduler = isinstance(data, File) and data.scheduler is not None
    is_dask = hasattr(type(data), "__dask_graph__") and type(data).__module__.startswith("dask")
    if not (has_scheduler or is_dask):
        return open_local(data, rules, wanted, extra, positional)
    try:
        from kaiki.cluster.collection import DaskCollection
        from kaiki.cluster.files import ClusterFiles
    except ImportError as error:
        raise KaikiError(
            f'Work on a cluster needs the extra "dask" ({error}). In a clone of Kaiki, run: '
            'pip install ".[dask]"'
        ) from None
    source_type = ClusterFiles if has_scheduler else DaskCollection
    return source_type(data, rules, wanted, extra, positional)
