"""A Markdown rule that keeps TeX as written. Markdown would eat its backslashes and read `a*b*c` as emphasis."""

import re

from markdown_it.rules_inline import StateInline

_FORMULA = re.compile(r"\\\((.{1,500}?)\\\)|\\\[(.{1,2000}?)\\\]|\$\$(.{1,2000}?)\$\$", re.DOTALL)


def formula_rule(state: StateInline, silent: bool) -> bool:
    found = _FORMULA.match(state.src, state.pos, state.posMax)
    if not found:
        return False
    if not silent:
        state.push("formula", "", 0).content = found[0]
    state.pos = found.end()
    return True
