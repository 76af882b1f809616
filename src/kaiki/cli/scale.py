"""The options of `predict`, `score` and `export` that choose the scale of the predictions."""

from click import Choice, option

from kaiki.cli.options import several

scale_options = several(
    option(
        "--scale",
        type=Choice(["fitted", "original"]),
        default="fitted",
        help="With original, a target such as log(price) is turned back into price.",
    ),
    option("--mean", is_flag=True, help="With --scale original: the mean, and not the median."),
)
