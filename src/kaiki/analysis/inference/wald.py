"""The Wald test of linear hypotheses about the coefficients."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from kaiki.analysis.inference.coefficients import require_text, term_names
from kaiki.analysis.inference.estimands import group_features, require_errors, shown_features
from kaiki.analysis.inference.hypotheses import ONE, Hypothesis, Linear, parse_hypotheses
from kaiki.analysis.inference.restrictions import Centring, eliminate, find_pivot
from kaiki.errors import UsageError, listed, quoted
from kaiki.formula.design import Feature
from kaiki.model.combinations import Combinations
from kaiki.model.fit import Fit
from kaiki.record import Record


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class WaldTest(Record):
    """Whether the coefficients are further from the hypotheses than chance would put them."""

    hypotheses: tuple[str, ...]
    # For one hypothesis: its left side less its right, and that number's error. Otherwise NaN.
    estimate: float
    stderr: float
    f_statistic: float
    df: int  # how many of the hypotheses are independent
    df_resid: float  # of F's denominator. With clustered errors, the clusters less 1
    p: float
    errors: str  # their kind, in words
    notes: tuple[str, ...]


@np.errstate(all="ignore")
def wald_test(fit: Fit, texts: Sequence[str]) -> WaldTest:
    """Test that all the hypotheses hold: F = dᵀV⁻¹d / df, for distances d with covariance V."""
    require_errors(fit, "Tests")
    if not texts:
        raise UsageError('Give one or more hypotheses, such as "a = b" or "2*a + b = 1".')
    require_text(texts, 'Each hypothesis is an argument of its own, such as "a = b"')
    hypotheses = _read_hypotheses(fit, texts)
    try:
        return _test(fit, hypotheses)
    except OverflowError:
        raise UsageError("The numbers in the hypotheses are beyond the range of float64.") from None


def _read_hypotheses(fit: Fit, texts: Sequence[str]) -> list[Hypothesis]:
    """The name of a whole term, such as a category, says that all its coefficients are 0."""
    terms = fit.shown.terms
    names = term_names(fit)
    position_of = {feature: position for position, feature in enumerate(shown_features(fit))}
    hypotheses = []
    for text in texts:
        if text not in terms and (features := _find_whole_term(fit, text)):
            for position in map(position_of.__getitem__, features):
                hypotheses.append(Hypothesis(f"{terms[position]} = 0", {position: Fraction(1)}))
        else:
            hypotheses += parse_hypotheses(text, names)
    return hypotheses


def _find_whole_term(fit: Fit, text: str) -> list[Feature]:
    """Return the features of the term that a text names, if it does. "b:g" names C(g):b too."""
    design = fit.design
    column_of = {design.category_name(i): column.name for i, column in enumerate(design.categories)}
    wanted = sorted(text.strip().split(":"))
    for factors, features in group_features(fit).items():
        columns = [column_of.get(name, name) for name in factors]
        if any(sorted(":".join(names).split(":")) == wanted for names in (factors, columns)):
            return features
    return []


def _test(fit: Fit, hypotheses: Sequence[Hypothesis]) -> WaldTest:
    from scipy import special

    centring = Centring(fit)
    equations = _centre(fit, centring, hypotheses)
    reduced = eliminate(equations)
    rows, distances = centring.round(reduced)
    is_estimable = centring.estimability.violations(rows).is_estimable
    for hypothesis, linear, can_estimate in zip(hypotheses, reduced, is_estimable, strict=True):
        _require_testable(fit, hypothesis, linear, can_estimate=bool(can_estimate))

    is_new = rows.any(axis=1)
    combinations = Combinations.of_rows(fit, rows[is_new, : centring.estimability.fitted_count])
    scale = float(fit.summary.scaling.scale[-1])
    f_statistic = combinations.wald_f(distances[is_new] / scale)
    df = int(is_new.sum())

    estimate = math.nan
    stderr = math.nan
    if df == 1:
        pivot = find_pivot(equations[0])
        assert pivot is not None
        divisor = abs(equations[0][pivot])  # by which the first equation became its row
        estimate = float(centring.value(equations[0]))
        stderr = float(combinations.stderr()[0]) * float(divisor * Fraction(scale))

    notes = [
        f"{quoted(hypothesis.text)} follows from the hypotheses before it, so it adds nothing."
        for hypothesis, linear in zip(hypotheses, reduced, strict=True)
        if not linear
    ]
    if math.isnan(f_statistic):
        notes.append(explain_undefined_f(fit))
    return WaldTest(
        hypotheses=tuple(hypothesis.text for hypothesis in hypotheses),
        estimate=estimate,
        stderr=stderr,
        f_statistic=f_statistic,
        df=df,
        df_resid=denominator_df(fit),
        p=float(special.fdtrc(df, combinations.df, f_statistic)),
        errors=fit.covariance.description,
        notes=tuple(notes),
    )


def _centre(fit: Fit, centring: Centring, hypotheses: Sequence[Hypothesis]) -> list[Linear]:
    features = shown_features(fit)
    equations = []
    for _, linear in hypotheses:
        weights = {features[position]: linear[position] for position in linear.keys() - {ONE}}
        equations.append(centring.rewrite(weights, linear.get(ONE, Fraction(0))))
    return equations


def _require_testable(
    fit: Fit, hypothesis: Hypothesis, reduced: Linear, *, can_estimate: bool
) -> None:
    if reduced.keys() == {ONE}:
        raise UsageError(
            f"{quoted(hypothesis.text)} contradicts the hypotheses before it, so they cannot all "
            "hold. Test it by itself."
        )
    if not can_estimate:
        raise UsageError(
            f"{quoted(hypothesis.text)} cannot be estimated: the rows cannot separate its terms "
            f"from others. The aliased terms are {listed(fit.results.aliased)}. Leave those out "
            "of the model, or test a combination that the rows determine."
        )


def denominator_df(fit: Fit) -> float:
    """Return the degrees of freedom of t, as an int if they are whole."""
    df = float(fit.results.df_t)
    return int(df) if df.is_integer() else df


def explain_undefined_f(fit: Fit) -> str:
    if not fit.results.sigma:
        return "F is undefined, because the model fits every row exactly."
    if fit.covariance.clusters:
        return "F is undefined where there are too few clusters for the number of hypotheses."
    return "F is undefined where a term depends on a single row, so its noise is unknown."
