"""What goes into a page besides its prose: the package's own files, and data for its scripts."""

import json
from importlib.resources import files


def read_asset(name: str) -> str:
    return files("kaiki.report").joinpath(name).read_text("utf-8")


def write_json(data: object) -> str:
    """Return JSON for a script element. With no "<" in it, no name can close the element."""
    text = json.dumps(data, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
    return text.replace("<", r"\u003c")


def count_bytes(text: str) -> int:
    return len(text.encode())
