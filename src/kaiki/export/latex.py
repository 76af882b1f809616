"""The printed equation, typeset. It goes in a displayed formula, and needs amsmath."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from kaiki.export.splines import split_spline
from kaiki.export.syntax import Binding, Signed, Syntax, Text
from kaiki.formula import expression
from kaiki.formula.expression import Call, Derived, Expression, Name, Number, Spline
from kaiki.model.fit import Fit
from kaiki.model.scale import Scale
from kaiki.view.equation import Part, rounded_parts
from kaiki.view.latex import escaped, write_number

_LINE_WIDTH = 58  # about how many characters fit across a page
_SPLINE_DIGITS = 9
_FITTED = r"\eta"  # the sum of the terms, where the target is turned back into its column
_INVISIBLE = re.compile(r"\\(text[a-z]*|left|right|cdot|times|frac|operatorname)|[{}^\\]")
_TEMPLATES = {
    "abs": r"\left|{}\right|",
    "sqrt": r"\sqrt{{{}}}",
    "log1p": r"\operatorname{{log1p}}\left({}\right)",
    "expm1": r"\operatorname{{expm1}}\left({}\right)",
}
_NAMES = {
    "log": "ln",
    "log2": "log_{2}",
    "log10": "log_{10}",
    "asin": "arcsin",
    "acos": "arccos",
    "atan": "arctan",
}


def as_latex(fit: Fit, scale: Scale) -> str:
    latex = _Latex()
    target = latex.arithmetic(fit.design.variables[-1]).text
    terms = [(part.value, _write_term(fit, latex, part)) for part in rounded_parts(fit)]
    terms += _write_effects(fit)
    inverse = scale.steps_of(fit)
    if inverse is None:
        equations = [_break_into_lines(target, terms)]
    else:
        original = latex.undo(inverse, Text(_FITTED)).text
        column = latex.arithmetic(inverse.column).text
        equations = [(column, [original]), _break_into_lines(_FITTED, terms)]
    equations += _define_splines(latex)

    (left, lines), *others = equations
    if len(lines) == 1 and not others:
        return f"{left} = {lines[0]}"
    rows = [left + " ={} & " + " \\\\\n  & ".join(lines) for left, lines in equations]
    return "\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}"


def _break_into_lines(left: str, terms: Sequence[tuple[float, str]]) -> tuple[str, list[str]]:
    """Return an equation's left side, and the lines of its right. A term is its sign and text."""
    if not terms:
        return left, ["0"]
    (value, first), *rest = terms
    lines = [("-" if value < 0 else "") + first]
    for value, term in rest:
        if _visible_width(left + lines[-1] + term) > _LINE_WIDTH:
            lines.append("{}")  # so that the sign after it is spaced as one between terms
        lines[-1] += f" {'-' if value < 0 else '+'} {term}"
    return left, lines


class _Latex(Syntax):
    brackets = r"\left({}\right)"
    signs: ClassVar[Mapping[str, str]] = {"==": "=", "!=": r"\ne", "<=": r"\le", ">=": r"\ge"}

    def __init__(self) -> None:
        self.splines: dict[Spline, str] = {}  # the symbol of each that has been written

    def number(self, value: float) -> str:
        if value == math.pi:
            return r"\pi"
        return write_number(Number(value).text)

    def signed_number(self, value: float) -> Text:
        signed = super().signed_number(value)
        if r"\times" in signed.text:
            return Text(signed.text, min(signed.binding, Binding.PRODUCT))
        return signed

    def leaf(self, node: Expression) -> Text:
        match node:
            case Derived(_, definition):
                return self.arithmetic(definition)
            case Name(name):
                is_one_letter = re.fullmatch("[A-Za-z]", name)
                return Text(name if is_one_letter else _as_text(name))
            case expression.Text(value):
                return Text(_as_text(value))
            case Spline():
                return Text(self.splines.setdefault(node, f"s_{{{len(self.splines) + 1}}}"))
            case Call(function, arguments, keywords):
                parts = [self.arithmetic(argument).text for argument in arguments]
                parts += [f"{_as_text(key)} = {self.arithmetic(x).text}" for key, x in keywords]
                enclosed = self.brackets.format(", ".join(parts))
                return Text(rf"\operatorname{{{function}}}{enclosed}", Binding.POWER)
        raise AssertionError(f"{node.text} is not arithmetic")

    def call(self, function: str, argument: Text) -> Text:
        if function in _TEMPLATES:
            return Text(_TEMPLATES[function].format(argument.text), Binding.POWER)
        command = "\\" + _NAMES.get(function, function)
        return Text(command + self.brackets.format(argument.text), Binding.POWER)

    def power(self, base: Text, exponent: Text, integer: int | None) -> Text:
        return Text(f"{self.enclose(base)}^{{{exponent.text}}}", Binding.POWER)

    def extreme(self, function: str, arguments: Sequence[Text]) -> Text:
        listed = ", ".join(argument.text for argument in arguments)
        return Text(f"\\{function}{self.brackets.format(listed)}", Binding.POWER)

    def logic(self, operator: str, tests: Sequence[str]) -> str:
        enclosed = [self.brackets.format(test) for test in tests]
        if operator == "not":
            return rf"\lnot {enclosed[0]}"
        return rf" \l{operator} ".join(enclosed)

    def one_if(self, test: str) -> str:
        """Iverson's bracket."""
        return rf"\left[{test}\right]"

    def chain(self, parts: Sequence[Signed], gap: str | None = None) -> Text:
        """Write a product that has divisions as one fraction."""
        if parts[0][0] in "+-":
            return super().chain(parts)
        above = self._join_factors([part for operator, part in parts if operator == "*"])
        below = self._join_factors([part for operator, part in parts if operator == "/"])
        if below:
            return Text(rf"\frac{{{above}}}{{{below}}}", Binding.POWER)
        return Text(above, Binding.PRODUCT)

    def _join_factors(self, factors: Sequence[Text]) -> str:
        if len(factors) == 1:
            return factors[0].text
        return r" \cdot ".join(self.enclose(factor, Binding.PRODUCT) for factor in factors)


def _write_term(fit: Fit, latex: _Latex, part: Part) -> str:
    """Write a part without its sign."""
    texts = [latex.number(abs(part.value))]
    for factor in part.factors:
        texts.append(latex.enclose(latex.arithmetic(factor), Binding.PRODUCT))
    for category, level in part.cell:
        column = fit.design.categories[category].name
        name = latex.arithmetic(fit.design.derived.get(column, Name(column))).text
        texts.append(f"[{name} = {_as_text(level)}]")
    return r" \cdot ".join(texts)


def _write_effects(fit: Fit) -> list[tuple[float, str]]:
    """Write each absorbed category as one symbol, as a paper does."""
    names = [column.name for column in fit.design.absorbed]
    return [(1, rf"\alpha_{{{_as_text(name)}}}") for name in names]


def _define_splines(latex: _Latex) -> Iterator[tuple[str, list[str]]]:
    """Yield an equation for each column of a spline, and then for each interval's t."""
    symbols: dict[Expression, Text] = {}
    for spline, symbol in latex.splines.items():
        terms = []
        for piece in split_spline(spline):
            if piece.is_tail:
                terms.append((1.0, latex.arithmetic(piece.base).text))
                continue
            symbols.setdefault(piece.base, Text(f"t_{{{len(symbols) + 1}}}"))
            size = latex.number(float(f"{abs(piece.coefficient):.{_SPLINE_DIGITS}g}"))
            power = "" if piece.power == 1 else f"^{{{piece.power}}}"
            terms.append((piece.coefficient, rf"{size} \cdot {symbols[piece.base].text}{power}"))
        yield _break_into_lines(symbol, terms)
    for base, text in symbols.items():
        yield text.text, [latex.arithmetic(base).text]


def _as_text(text: str) -> str:
    return rf"\text{{{escaped(text)}}}"


def _visible_width(latex: str) -> int:
    return len(_INVISIBLE.sub("", latex))
