"""The explorer as one piece of HTML, with its own style, data and script."""

from string import Template

from kaiki.report.embedding import read_asset

# The page holds them as one script. It reads best in this order.
_SCRIPTS = (
    # The mathematics.
    "numbers",
    "expression",
    "problem",
    "descent",
    # The lesson.
    "words",
    "minima",
    "scenes",
    # The four panels, and what they draw with.
    "axes",
    "marks",
    "contours",
    "model-chart",
    "framing",
    "landscape",
    "cost-chart",
    "mechanism",
    # The state, and how the reader changes it.
    "view",
    "actions",
    "dragging",
    "controls",
)


def write_lesson(description: str) -> str:
    """`description` is the problem and the user's run, as JSON."""
    return Template(read_asset("lesson/lesson.html")).substitute(
        style=read_asset("lesson/controls.css") + read_asset("lesson/panels.css"),
        data=description,
        script="\n".join(read_asset(f"lesson/scripts/{name}.js") for name in _SCRIPTS),
    )
