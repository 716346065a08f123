"""The HTML that the page puts into itself."""

import random
import re
import time
from html.parser import HTMLParser

import pytest

from ponder.server.markdown import render

PIECES = [
    *("\n", "\n\n", "\r\n", " ", "    ", "word", "# ", "- ", "1. ", "> ", "---", "===", "**", "*", "`", "~~"),
    *("```", "```python\n", '```"><img src=x>\n', "| a | b |\n", "|--|-:|\n", "[", "]", "(", ")", "!", '"', "&lt;"),
    *("<script>", "<img src=x onerror=a()>", "<!--", "<http://a.test>", "<javascript:a()>", "[a](javascript:a())"),
    *("![a](http://a.test/i.png)", "![a](data:image/png;base64,AA)", '[a](http://a.test "t\\" onclick=\\"a()")'),
    *("[a](//a.test)", "[a](/api/me)", "\\(", "\\)", "$$", "$x^2$", "\\(\\text{<img src=x>}\\)", "\\(a &lt;b\\)"),
    *("\\(\\href{javascript:a()}{x}\\)", "\\(\\style{background:url(x)}{y}\\)", '\\(\\hspace{1" onclick="a()}\\)'),
]
TAGS = re.compile(
    r"p|br|hr|h\d|[ou]l|li|em|strong|s|a|code|pre|span|div|blockquote|figure|figcaption|button"
    r"|table|thead|tbody|t[rhd]|math|m(?!glyph|action|eta)[a-z]+"
)
ACTIVE = re.compile(r"on.*|style|src.*|id|name|action|data|background|xlink.*")


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


def whole(text):
    drawn = render(text)
    return drawn.settled + drawn.open


def texts(count):
    chance = random.Random(5)
    return ["".join(chance.choices(PIECES, k=chance.randint(1, 40))) for _ in range(count)]


def test_no_text_becomes_markup_that_runs_or_loads():
    for text in texts(1500):
        for tag, attributes in Parsed(whole(text)).tags:
            assert TAGS.fullmatch(tag), text
            assert not any(map(ACTIVE.fullmatch, attributes)), text
            if "href" in attributes:
                assert (tag, attributes["href"][:7], attributes["rel"]) == ("a", "http://", "noopener noreferrer"), text


def test_a_text_that_is_drawn_as_it_grows_ends_as_the_whole_does():
    chance = random.Random(6)
    for text in texts(400):
        settled, start, end = "", 0, 0
        while end < len(text):
            end += chance.randint(1, 30)
            drawn = render(text[start:end])
            settled += drawn.settled
            start += sum(map(len, text[start:end].splitlines(keepends=True)[: drawn.lines]))
        assert settled + drawn.open == whole(text), text


def test_a_picture_becomes_a_link():
    parsed = Parsed(whole("![a chart](https://a.test/chart.png)"))
    assert [tag for tag, _ in parsed.tags] == ["p", "a"]
    assert parsed.text.strip() == "a chart"


@pytest.mark.parametrize(
    "text", [r"\(\frac{a}{b}\)", "\\[\n\\frac{a}{b}\n\\]", r"$$\frac{a}{b}$$", r"so $\frac{a}{b}$."]
)
def test_tex_is_drawn(text):
    assert "mfrac" in dict(Parsed(whole(text)).tags)


@pytest.mark.parametrize(
    "text",
    [
        "from $5 to $6",
        "$5-$10",
        "cd $HOME/$USER",
        "$A:${B}",
        r"\(\frac{a*b*c}{\)",
        r"\(\unknown x\)",
        r"\(\def\a{xx}\a\)",
    ],
)
def test_prices_variables_and_tex_that_cannot_be_drawn_stay_as_written(text):
    assert Parsed(whole(text)).text.strip() == text


@pytest.mark.parametrize("unit", ["[", "> ", "*a ", "$a ", "\\(", "`a``", "![a]("])
def test_a_text_that_never_closes_what_it_opens_is_drawn_in_good_time(unit):
    start = time.thread_time()
    assert whole(unit * 3000)
    assert time.thread_time() - start < 10


def test_code_that_is_too_long_to_highlight_is_still_whole():
    code = "x = '<b>'\n" * 5000
    assert code in Parsed(whole(f"```python\n{code}```")).text
