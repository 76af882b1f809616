"""The printed equation, typeset. It goes in a displayed formula, and needs amsmath."""

import math
import re
from collections.abc import Sequence

from kaiki.errors import printable
from kaiki.export.syntax import Binding, Signed, Syntax, Text
from kaiki.formula.expression import Number
from kaiki.model.fit import Fit
from kaiki.view.equation import rounded_parts

_LINE = 58  # about how many characters fit across a page
_ESCAPES = str.maketrans(
    {sign: "\\" + sign for sign in "#$%&_{}"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "`": r"\textasciigrave{}",
    }
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)
_LIGATURE = re.compile(r"([-',])(?=\1)")
_FUNCTIONS = {
    "abs": r"\left|{}\right|",
    "sqrt": r"\sqrt{{{}}}",
    **{name: r"\operatorname{{" + name + r"}}\left({}\right)" for name in ("log1p", "expm1")},
}
_NAMES = {
    "log": "ln",
    "log2": "log_{2}",
    "log10": "log_{10}",
    "asin": "arcsin",
    "acos": "arccos",
    "atan": "arctan",
}


def as_latex(model: Fit) -> str:
    latex, design = _Latex(), model.design
    left = latex.arithmetic(design.variables[-1]).text
    lines = [""]
    for value, factors, cell, _ in rounded_parts(model):
        texts = [
            latex.number(abs(value)),
            *(latex.enclosed(latex.arithmetic(x), Binding.PRODUCT) for x in factors),
        ]
        texts += [
            f"[{latex.column(design.categories[i].name).text} = {_text(level)}]"
            for i, level in cell
        ]
        term = r" \cdot ".join(texts)
        if lines == [""]:
            lines[0] = "-" * (value < 0) + term
            continue
        if _width(left + lines[-1] + term) > _LINE:
            lines.append("{}")  # so that the sign after it is spaced as one between terms
        lines[-1] += f" {'-' if value < 0 else '+'} {term}"
    if len(lines) == 1:
        return f"{left} = {lines[0] or 0}"
    return "\\begin{aligned}\n" + left + " ={} & " + " \\\\\n  & ".join(lines) + "\n\\end{aligned}"


class _Latex(Syntax):
    brackets = r"\left({}\right)"

    def number(self, value: float) -> str:
        digits, _, exponent = Number(value).text.partition("e")
        return (
            r"\pi"
            if value == math.pi
            else rf"{digits} \times 10^{{{int(exponent)}}}"
            if exponent
            else digits
        )

    def signed(self, value: float) -> Text:
        text, binding = super().signed(value)
        return Text(text, min(binding, Binding.PRODUCT) if r"\times" in text else binding)

    def column(self, name: str) -> Text:
        return Text(name if re.fullmatch("[A-Za-z]", name) else _text(name))

    def call(self, function: str, argument: Text) -> Text:
        if function in _FUNCTIONS:
            return Text(_FUNCTIONS[function].format(argument.text), Binding.POWER)
        return Text(
            "\\" + _NAMES.get(function, function) + self.brackets.format(argument.text),
            Binding.POWER,
        )

    def power(self, base: Text, exponent: Text, whole: int | None) -> Text:
        return Text(f"{self.enclosed(base)}^{{{exponent.text}}}", Binding.POWER)

    def chain(self, parts: Sequence[Signed], gap: str | None = None) -> Text:
        if parts[0][0] in "+-":
            return super().chain(parts)

        def product(wanted: str) -> str:
            factors = [part for sign, part in parts if sign == wanted]
            return r" \cdot ".join(
                self.enclosed(x, Binding.PRODUCT if factors[1:] else Binding.SUM) for x in factors
            )

        if below := product("/"):
            return Text(rf"\frac{{{product('*')}}}{{{below}}}", Binding.POWER)
        return Text(product("*"), Binding.PRODUCT)


def _text(text: str) -> str:
    return r"\text{" + _LIGATURE.sub(r"\1{}", printable(text).translate(_ESCAPES)) + "}"


def _width(latex: str) -> int:
    return len(re.sub(r"\\(text[a-z]*|left|right|cdot|times|frac|operatorname)|[{}^\\]", "", latex))
