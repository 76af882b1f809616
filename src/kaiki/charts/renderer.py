"""Every call to vl-convert, which draws Vega-Lite and carries its JavaScript."""

from __future__ import annotations

import json
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple, TypeVar

from kaiki.charts.axis import Json
from kaiki.charts.chart import CONFIG
from kaiki.errors import OutputError, printable

Result = TypeVar("Result")

_UNASSIGNED = "\U000dfffd"  # no font has this character
_CALL_FROM_STDIN = """
import pickle, sys
sys.path = pickle.load(sys.stdin.buffer)
function, arguments = pickle.load(sys.stdin.buffer)
try:
    result = function(*arguments)
except ValueError as error:
    sys.exit(str(error))
pickle.dump(result, sys.stdout.buffer)
"""


class Drawing(NamedTuple):
    content: bytes
    missing_characters: str  # those that no font has, which are drawn as empty boxes


def render(spec: Json, kind: str) -> Drawing:
    """Draw a Vega-Lite specification as "svg", "pdf" or "png"."""
    return _call_safely(_render, spec, kind)


@cache
def bundle_runtime() -> str:
    """Vega and Vega-Lite as one script, which defines `window.vegaEmbed`."""
    return _call_safely(_bundle_runtime)


def _call_safely(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a function that uses vl-convert: here if that is safe, and otherwise in a new process.

    vl-convert hands its work to a thread that it starts only once. A forked child has no such
    thread, and would wait for it for ever.
    """
    try:
        if _import_converter() == os.getpid():
            return function(*arguments)
        return _call_in_new_process(function, *arguments)
    except (ValueError, OSError) as error:
        raise OutputError(f"Cannot draw the picture: {printable(str(error)[:200])}") from None


@cache
def _import_converter() -> int | None:
    """Return the id of the process that imported vl-convert, or None if other code imported it."""
    if "vl_convert" in sys.modules:
        return None
    import_module("vl_convert")
    return os.getpid()


def _call_in_new_process(function: Callable[..., Result], *arguments: Any) -> Result:
    request = pickle.dumps(sys.path) + pickle.dumps((function, arguments))
    command = [sys.executable, "-P", "-c", _CALL_FROM_STDIN]
    done = subprocess.run(command, input=request, capture_output=True)
    if done.returncode:
        raise ValueError(done.stderr.decode(errors="replace"))
    result: Result = pickle.loads(done.stdout)
    return result


def _render(spec: Json, kind: str) -> Drawing:
    import vl_convert

    if kind == "svg":  # its fonts are those of the machine that shows it
        return Drawing(vl_convert.vegalite_to_svg(spec, allowed_base_urls=[]).encode(), "")
    if kind == "pdf":
        content = vl_convert.vegalite_to_pdf(spec, allowed_base_urls=[])
    else:
        content = vl_convert.vegalite_to_png(spec, scale=2, allowed_base_urls=[])
    return Drawing(content, _find_missing_characters(json.dumps(spec, ensure_ascii=False)))


def _find_missing_characters(text: str) -> str:
    """vl-convert does not report them, but it draws each as it draws an unassigned character."""
    # It carries a font for ASCII.
    candidates = [x for x in dict.fromkeys(text) if not x.isascii() and not x.isspace()]
    return "".join(x for x in candidates if _draw_character(x) == _draw_character(_UNASSIGNED))


@cache
def _draw_character(character: str) -> bytes:
    import vl_convert

    text = f'<text x="8" y="20" font-size="16" font-family="{CONFIG["font"]}">{character}</text>'
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" width="32" height="32">{text}</svg>'
    return vl_convert.svg_to_png(svg)


def _bundle_runtime() -> str:
    import vl_convert

    return vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;")
