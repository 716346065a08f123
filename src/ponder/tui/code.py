"""Code in the terminal's own colours, which suit a light background as well as a dark one."""

from functools import cache, lru_cache

from pygments.lexers import get_all_lexers
from pygments.token import Token
from rich.style import Style
from rich.syntax import ANSISyntaxTheme, Syntax
from rich.text import Text

from ponder.tui.lines import prefixed, wrapped

_PIECE_LINES = 20
_LONGEST_HIGHLIGHT = 40_000
_LONGEST_HIGHLIGHTED_LINE = 1_000
_COLOURS = {
    Token.Comment: "dim italic",
    Token.Keyword: "magenta",
    Token.Operator.Word: "magenta",
    Token.Name.Builtin: "cyan",
    Token.Name.Class: "bold yellow",
    Token.Name.Decorator: "yellow",
    Token.Name.Function: "bold blue",
    Token.Name.Tag: "blue",
    Token.Literal.String: "green",
    Token.Literal.Number: "yellow",
    Token.Generic.Inserted: "green",
    Token.Generic.Deleted: "red",
    Token.Generic.Subheading: "cyan",
}
_THEME = ANSISyntaxTheme({token: Style.parse(style) for token, style in _COLOURS.items()})


def code_lines(code: str, language: str, width: int, growing: bool) -> list[Text]:
    """Growing code is coloured in pieces, so that each new word costs one piece and not the whole."""
    if not growing and len(code) <= _LONGEST_HIGHLIGHT:
        return _coloured(code, language, width)
    lines = code.split("\n")
    pieces = ("\n".join(lines[start : start + _PIECE_LINES]) for start in range(0, len(lines), _PIECE_LINES))
    return [line for piece in pieces for line in _coloured(piece, language, width)]


@lru_cache(maxsize=512)
def _coloured(code: str, language: str, width: int) -> list[Text]:
    text = Text(code)
    if language in _languages() and max(map(len, code.split("\n"))) <= _LONGEST_HIGHLIGHTED_LINE:
        text = Syntax(code, language, theme=_THEME, word_wrap=True).highlight(code)
        if not code.endswith("\n"):
            text.remove_suffix("\n")  # which the lexer adds
        text.justify = None
    return prefixed(wrapped(text, width), Text("  "))


@cache
def _languages() -> frozenset[str]:
    return frozenset(alias for _, aliases, _, _ in get_all_lexers(plugins=False) for alias in aliases)
