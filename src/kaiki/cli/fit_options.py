"""The options of `kaiki fit`, under the headings that its help shows."""

from click import Choice, option

from kaiki.cli import options

_MODEL = [
    option(
        "--degree",
        default="1",
        metavar="N|auto",
        help="Add the powers of each numeric column, up to N.",
    ),
    option(
        "--intercept/--no-intercept", default=True, help="Fit a constant term (the default) or not."
    ),
    option("--weights", metavar="COL", help="Weights: a column, or an expression such as 1/x^2."),
    option(
        "--where", metavar="CONDITION", help='Fit only some rows, as in --where "year >= 2008".'
    ),
    option(
        "--by",
        multiple=True,
        metavar="COL",
        help="Fit one model for each value of this column. May be repeated.",
    ),
]
_RESULTS = [
    options.save,
    options.result_form,
    option("--diagnose", is_flag=True, help="Check the residuals, and say what to try next."),
    options.pictures,
    option(
        "--plot-kind",
        metavar="KIND",
        help="fit, residuals, descent, surface, learning or all. By default the descent if there "
        "is one, and otherwise the fit.",
    ),
]
_ERRORS = [
    option(
        "--errors",
        metavar="KIND",
        help="classical (the default), hc0 to hc3 for unequal variance, or hac for a time series.",
    ),
    option("--robust", is_flag=True, help="The same as --errors hc3."),
    option("--level", type=float, metavar="L", help="The intervals' level. By default 0.95."),
    option("--lags", type=int, metavar="N", help="For hac: how many rows apart errors correlate."),
    option(
        "--cluster",
        multiple=True,
        metavar="COL",
        help="Cluster the standard errors by this column. May be given twice.",
    ),
]
_PENALTIES = [
    option("--ridge", default="0", metavar="X|auto", help="Penalise the squares of the slopes."),
    option(
        "--lasso",
        default="0",
        metavar="X|auto",
        help="Penalise the absolute values of the slopes. This sets some to 0.",
    ),
    option(
        "--standardize/--no-standardize",
        default=True,
        help="Penalise the standardised slopes (the default) or the raw ones.",
    ),
    option("--cv", type=int, metavar="K", help="Cross-validate over K folds."),
    option(
        "--cv-scheme",
        type=Choice(["random", "forward", "cluster"]),
        help="How to make the folds. With a date or a lag, the default is forward.",
    ),
    option("--cv-by", metavar="COL", help="The column of times or clusters that the folds follow."),
    option(
        "--validate",
        metavar="FILE",
        help='A held-out table. It measures the error, and chooses any "auto" in place of folds.',
    ),
]
_DESCENT = [
    option(
        "--solver",
        type=Choice(["exact", "gd", "sgd"]),
        default="exact",
        help="Solve exactly (the default), by batch gradient descent, or by SGD.",
    ),
    options.descent,
    option("--start", metavar="A,B,...", help="The coefficients to start from. By default 0."),
    option("--scale/--no-scale", default=None, help="Standardise the columns (feature scaling)."),
    option(
        "--orthogonal/--no-orthogonal",
        default=None,
        help="As --scale, with each variable's powers centred and made orthogonal.",
    ),
    option(
        "--cost",
        type=Choice(["mean", "sum"]),
        help="Minimise half the mean (the default) or half the sum of the squared errors.",
    ),
    option("--trace", is_flag=True, help="Print every step. With --format, print only the steps."),
]
_STOCHASTIC = [
    option("--epochs", type=int, metavar="N", help="How many times to go through the rows."),
    option("--decay", type=float, metavar="D", help="Update t has the rate R/(1 + D*t)."),
    option("--batch-size", type=int, metavar="N", help="The number of rows in each update."),
    option("--sampling", type=Choice(["shuffle", "replace"]), help="How the rows are drawn."),
]

SECTIONS = {
    "The model": _MODEL,
    "Results": _RESULTS,
    "Standard errors": _ERRORS,
    "Penalties and validation": _PENALTIES,
    "Gradient descent": _DESCENT,
    "SGD only": _STOCHASTIC,
    **options.READING_SECTION,
}
