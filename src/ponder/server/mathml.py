"""TeX to MathML, which a browser draws by itself. The converter trusts its input, so its tree is written out here."""

import re
from html import escape, unescape
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element

# A macro can grow without bound.
_MACRO = re.compile(r"\\(def|(re)?new(command|environment)|DeclareMathOperator)")
_ALIGNED = re.compile(r"(\\(?:begin|end))\{aligned\}")
_LAYOUTS = {"math", "mrow", "mfrac", "msqrt", "mroot", "mstyle", "mpadded", "mphantom", "menclose", "mspace"}
_SCRIPTS = {"msub", "msup", "msubsup", "munder", "mover", "munderover"}
_TAGS = _LAYOUTS | _SCRIPTS | {"mtable", "mtr", "mtd", "mi", "mn", "mo", "mtext"}
_LOOKS = {"display", "displaystyle", "mathvariant", "linethickness", "notation", "columnalign", "width"}
_ATTRIBUTES = _LOOKS | {"stretchy", "fence", "form", "accent", "movablelimits"}


def mathml(formula: str) -> str | None:
    """`formula` has its delimiters. None where it is better shown as written."""
    block = formula.startswith(("$$", "\\["))
    tex = formula[2:-2] if block or formula.startswith("\\(") else formula[1:-1]
    if _MACRO.search(tex):
        return None
    try:
        return _written(convert_to_element(_ALIGNED.sub(r"\1{align*}", tex), display="block" if block else "inline"))
    except Exception:  # its errors share no base class
        return None


def _written(element: Element) -> str:
    text = unescape(element.text or "")
    if element.tag not in _TAGS or (text.startswith("\\") and len(text) > 1):
        raise ValueError("a command that the converter does not know")
    attributes = "".join(f' {name}="{escape(value)}"' for name, value in element.items() if name in _ATTRIBUTES)
    return f"<{element.tag}{attributes}>{escape(text)}{''.join(map(_written, element))}</{element.tag}>"
