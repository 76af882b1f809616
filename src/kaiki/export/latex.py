"""The printed equation, typeset. It goes in a displayed formula, and needs amsmath."""

import math
import re
from collections.abc import Sequence

from kaiki.errors import printable
from kaiki.export.syntax import Binding, Signed, Syntax, Text
from kaiki.formula.expression import Number
from kaiki.model.fit import Fit
from kaiki.view.equation import Part, rounded_parts

_LINE_WIDTH = 58  # about how many characters fit across a page
_ESCAPES = str.maketrans(
    {
        **{sign: "\\" + sign for sign in "#$%&_{}"},
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "`": r"\textasciigrave{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)
_LIGATURE = re.compile(r"([-',])(?=\1)")  # TeX would join two of these into one sign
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


def as_latex(fit: Fit) -> str:
    latex = _Latex()
    target = latex.arithmetic(fit.design.variables[-1]).text
    parts = rounded_parts(fit)
    if not parts:
        return f"{target} = 0"

    first, *rest = parts
    sign = "-" if first.value < 0 else ""
    lines = [sign + _write_term(fit, latex, first)]
    for part in rest:
        sign = "-" if part.value < 0 else "+"
        term = _write_term(fit, latex, part)
        if _visible_width(target + lines[-1] + term) > _LINE_WIDTH:
            lines.append("{}")  # so that the sign after it is spaced as one between terms
        lines[-1] += f" {sign} {term}"

    if len(lines) == 1:
        return f"{target} = {lines[0]}"
    body = " \\\\\n  & ".join(lines)
    return "\\begin{aligned}\n" + target + " ={} & " + body + "\n\\end{aligned}"


class _Latex(Syntax):
    brackets = r"\left({}\right)"

    def number(self, value: float) -> str:
        if value == math.pi:
            return r"\pi"
        digits, _, exponent = Number(value).text.partition("e")
        if exponent:
            return rf"{digits} \times 10^{{{int(exponent)}}}"
        return digits

    def signed_number(self, value: float) -> Text:
        text, binding = super().signed_number(value)
        if r"\times" in text:
            binding = min(binding, Binding.PRODUCT)
        return Text(text, binding)

    def column(self, name: str) -> Text:
        is_one_letter = re.fullmatch("[A-Za-z]", name)
        return Text(name if is_one_letter else _as_text(name))

    def call(self, function: str, argument: Text) -> Text:
        if function in _TEMPLATES:
            return Text(_TEMPLATES[function].format(argument.text), Binding.POWER)
        command = "\\" + _NAMES.get(function, function)
        return Text(command + self.brackets.format(argument.text), Binding.POWER)

    def power(self, base: Text, exponent: Text, integer: int | None) -> Text:
        return Text(f"{self.enclose(base)}^{{{exponent.text}}}", Binding.POWER)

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
        name = latex.column(fit.design.categories[category].name).text
        texts.append(f"[{name} = {_as_text(level)}]")
    return r" \cdot ".join(texts)


def _as_text(text: str) -> str:
    escaped = printable(text).translate(_ESCAPES)
    return r"\text{" + _LIGATURE.sub(r"\1{}", escaped) + "}"


def _visible_width(latex: str) -> int:
    return len(_INVISIBLE.sub("", latex))
