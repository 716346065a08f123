"""Numbers as models write them in answers, and as people and spreadsheets write them in cases."""

import re
from fractions import Fraction

from ponder.core.errors import quoted

_IN_ANSWER = re.compile(
    r"(?P<minus>(?<![\w)])-[$€£]?)?(?<![\d.])(?<![A-Za-z^])"
    r"(?P<digits>(?:\d{1,3}(?:,\d{3}){1,20}(?!\d)|\d{1,100}(?!\d))(?:\.\d{1,100})?|\.\d{1,100})"
    r"(?P<exponent>[eE][-+]?\d{1,3}(?!\d))?(?:/(?P<divisor>[1-9]\d{0,99}))?"
)
_BOXED = re.compile(r"\\boxed\{([^{}]{1,200})\}")
_TEX_FRACTION = re.compile(r"\\[dt]?frac\{(-?\d+)\}\{(\d+)\}")
_TEX_THOUSANDS = re.compile(r"(?<=\d)(?:\{,\}|,\\!|\\,|[\u202f\u2009])(?=\d{3})")
_PLAIN = re.compile(r"[-+]?(?:\d{1,100}(?:\.\d{0,100})?|\.\d{1,100})(?:[eE][-+]?\d{1,3})?|[-+]?\d{1,100}/[1-9]\d{0,99}")
_GROUPED = r"[-+]?[1-9]\d{{0,2}}(?:{mark}\d{{3}})+(?:{point}\d+)?"
_SPACED = re.compile(r"(?<=\d)[\s'’](?=\d{3}(?!\d))")


def last_number(answer: str) -> Fraction | None:
    """The number in the last `\\boxed{}`, else the last in the text."""
    text = _TEX_FRACTION.sub(r"\1/\2", _TEX_THOUSANDS.sub(",", answer.replace("−", "-")))
    for place in (*_BOXED.findall(text)[-1:], text):
        if found := _IN_ANSWER.findall(place):
            minus, digits, exponent, divisor = found[-1]
            return Fraction(digits.replace(",", "") + exponent) / int(divisor or 1) * (-1 if minus else 1)
    return None


def written_number(written: str, decimal_commas: bool) -> Fraction:
    """`decimal_commas`: the file may come from a place where 1,234 is a little over one. Raises ValueError."""
    text = _SPACED.sub("", re.sub(r"\s*[$€£]\s*", "", written.replace("−", "-")))
    if decimal_commas and re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", text):
        whole, decimal = re.sub("[.,]", "", text), text.replace(",", ".") + "0"
        raise ValueError(f"{quoted(written)} can be read in two ways. Write {whole} or {decimal}.")
    if re.fullmatch(_GROUPED.format(mark=",", point=r"\."), text):
        text = text.replace(",", "")
    elif not _PLAIN.fullmatch(text) and re.fullmatch(_GROUPED.format(mark=r"\.", point=",") + r"|[-+]?\d+,\d+", text):
        text = text.replace(".", "").replace(",", ".")
    if not _PLAIN.fullmatch(text):
        raise ValueError(f"{quoted(written)} is not a number. Write it as 42, -0.5 or 3/4, with no unit.")
    return Fraction(text)
