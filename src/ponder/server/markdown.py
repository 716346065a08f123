"""Markdown to HTML for the web page. Raw HTML stays text, and nothing in the result loads anything."""

import re
from collections.abc import Sequence
from functools import cache
from html import escape

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markdown_it.utils import EnvType, OptionsDict
from msgspec import Struct
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_all_lexers, get_lexer_by_name

from ponder.core.formulas import formula_rule
from ponder.server.mathml import mathml

# Lexers are regular expressions that hold the interpreter, which also serves the gateway.
_LONGEST_HIGHLIGHT = 40_000
_LONGEST_HIGHLIGHTED_LINE = 1_000
# More text can join the last block to the one before it: "1. a\n\n2" becomes one list.
_OPEN_BLOCKS = 2
_ADDRESS = re.compile(r"https?://|mailto:", re.IGNORECASE)
_NEW_TAB = 'target="_blank" rel="noopener noreferrer"'


class Rendered(Struct, frozen=True):
    """The HTML is `settled` + `open`. While a text grows, only what follows its first `lines` lines can change."""

    settled: str
    open: str
    lines: int


def render(text: str) -> Rendered:
    parser = _parser()
    tokens = parser.parse(text)
    starts = [(index, token.map[0]) for index, token in enumerate(tokens) if token.level == 0 and token.map]
    index, lines = starts[-_OPEN_BLOCKS] if len(starts) > _OPEN_BLOCKS else (0, 0)
    settled, rest = (parser.renderer.render(part, parser.options, {}) for part in (tokens[:index], tokens[index:]))
    return Rendered(settled, rest, lines)


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(_ADDRESS.match(url))


class _Renderer(RendererHTML):
    def link_open(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        return f"<a{self.renderAttrs(tokens[idx])} {_NEW_TAB}>"

    def image(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        address = escape(str(tokens[idx].attrs["src"]))
        words = escape(self.renderInlineAsText(tokens[idx].children, options, env))
        return f'<a class="image" href="{address}" {_NEW_TAB}>{words or address}</a>'

    def fence(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        language = next(iter(tokens[idx].info.split()), "")[:40]
        return (
            f'<figure class="code"><figcaption><span>{escape(language)}</span>'
            f'<button type="button" data-copy-code>Copy</button></figcaption>'
            f'<pre tabindex="0"><code>{_coloured(tokens[idx].content, language.lower())}</code></pre></figure>\n'
        )

    code_block = fence

    def table_open(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        return '<div class="table" tabindex="0"><table>\n'

    def table_close(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        return "</table></div>\n"

    def td_open(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        """The page's policy refuses a style attribute, so the alignment becomes a class."""
        side = str(tokens[idx].attrs.get("style", "")).removeprefix("text-align:")
        return f'<{tokens[idx].tag} class="{side}">' if side else f"<{tokens[idx].tag}>"

    th_open = td_open

    def formula(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        tex = tokens[idx].content
        return mathml(tex) or f'<span class="formula">{escape(tex)}</span>'


@cache
def _parser() -> MarkdownIt:
    parser = _Parser("commonmark", {"html": False, "breaks": True}, renderer_cls=_Renderer)
    parser.inline.ruler.before("escape", "formula", formula_rule)
    return parser.enable(["table", "strikethrough"])


@cache
def _languages() -> frozenset[str]:
    return frozenset(alias for _, aliases, _, _ in get_all_lexers(plugins=False) for alias in aliases)


def _coloured(code: str, language: str) -> str:
    too_long = len(code) > _LONGEST_HIGHLIGHT or max(map(len, code.split("\n"))) > _LONGEST_HIGHLIGHTED_LINE
    if too_long or language not in _languages():
        return escape(code)
    return highlight(code, get_lexer_by_name(language, stripnl=False), HtmlFormatter(nowrap=True))
