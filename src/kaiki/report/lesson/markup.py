"""The explorer as one piece of HTML, with its own style, data and script."""

import json
from importlib.resources import files
from string import Template
from typing import Any, TypeAlias

Json: TypeAlias = dict[str, Any]

# The page holds them as one script. It reads best in this order.
_SCRIPTS = (
    "numbers",
    "expression",
    "problem",
    "descent",
    "words",
    "minima",
    "scenes",
    "axes",
    "marks",
    "contours",
    "model-chart",
    "framing",
    "landscape",
    "cost-chart",
    "mechanism",
    "view",
    "actions",
    "dragging",
    "controls",
)


def write_lesson(description: Json) -> str:
    data = json.dumps(description, separators=(",", ":"), allow_nan=False)
    return Template(_read("lesson.html")).substitute(
        style=_read("controls.css") + _read("panels.css"),
        # With no "<" in it, no name can close the script or open a comment.
        data=data.replace("<", r"\u003c"),
        script="\n".join(_read(f"scripts/{name}.js") for name in _SCRIPTS),
    )


def _read(name: str) -> str:
    return files("kaiki.report.lesson").joinpath(name).read_text("utf-8")
