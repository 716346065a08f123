"""The plain signals in a person's text that move Auto. Only a bounded part of a long text is read."""

import re
import string
import unicodedata
from functools import cache

from ponder.core import auto_words

_LONG_TEXT = 1500
_SHORT_TEXT = 80
_LONGEST_PHRASE = 12
_LONGEST_COMMAND = 3
_MANY_PARTS = 3

_STACK_TRACE = re.compile(
    r"\n(?:Traceback \(most recent call last\)|goroutine \d++ \[|panic: |thread '[^'\n]*+'[^\n]{0,20} panicked"
    r"|[ \t]++(?:File \"[^\"\n]++\", line \d|at [^\n]{1,300}?(?:[.:]\d++\)|:\d++:\d|:line \d)|from \S{1,300}?:\d++:in )"
    r"|#\d++ ++(?:0x|/)|Exception in thread )"
)
_CODE_LINE = re.compile(r"[;{}]\r?\n|\n[ \t]*+(?:def \w++\(|class \w++[:(]|return\b|import \w|#include|@@ -\d)")
_LIST_ITEM = re.compile(r"\n[ \t]*+(?:\d{1,2}[.)]|[-*•]) ")
_PUNCTUATION = str.maketrans(dict.fromkeys(f"{string.punctuation}¿¡«»“”’،", " "))
_UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")
_DRAWN_OUT = re.compile(r"(.)\1+")

Phrase = tuple[str, ...]


def raising_signals(text: str) -> list[str]:
    """Each one is a step up."""
    long = len(text) > _LONG_TEXT
    lines = f"\n{text[:_LONG_TEXT]}\n{text[-_LONG_TEXT:]}\n" if len(text) > 2 * _LONG_TEXT else f"\n{text}\n"
    signals = ["complex request"] if _is_complex(lines) else []
    if "```" in lines or "\n~~~" in lines:
        signals.append("code")
    elif _STACK_TRACE.search(lines):
        signals.append("stack trace")
    elif long:
        signals.append("long text")
    elif len(_CODE_LINE.findall(lines)) >= _MANY_PARTS:
        signals.append("code")
    return signals


def lowering_signal(text: str) -> str | None:
    """Only when the whole message is one: "hi, what is 17 × 23?" is no small talk."""
    if len(text) > _SHORT_TEXT:
        return None
    tokens = _tokens(text)
    if not tokens:
        return "small talk" if any(unicodedata.category(char) == "So" for char in text) else None
    small_talk, polite = _phrases(auto_words.SMALL_TALK), _phrases(auto_words.POLITENESS)
    openings = _covered(tokens, small_talk, polite)
    if len(tokens) in openings and len(tokens) not in _covered(tokens, polite):
        return "small talk"
    verbs = _phrases(auto_words.COMMAND_VERBS)
    commands = _covered(tokens, small_talk, polite, verbs, _phrases(auto_words.COMMANDS))
    if len(tokens) in commands - openings:
        return "short command"
    for start in openings:
        if tokens[start : start + 1] in verbs:
            rest = tokens[start:]
            if any(len(rest) - end in _covered(rest[end:], small_talk, polite) for end in range(_LONGEST_COMMAND + 1)):
                return "short command"
    return None


def _is_complex(lines: str) -> bool:
    if lines.count("? ") + lines.count("?\n") + lines.count("？") >= _MANY_PARTS:
        return True
    words = lines.lower().translate(_PUNCTUATION).split()
    spaced = f" {' '.join(words)} "
    return (
        not _listed(auto_words.COMPLEX_WORDS).isdisjoint(words)
        or any(phrase in spaced and f" {phrase} " in spaced for phrase in _listed(auto_words.COMPLEX_PHRASES))
        or (not lines.isascii() and any(fragment in lines for fragment in _listed(auto_words.COMPLEX_FRAGMENTS)))
        or len(_LIST_ITEM.findall(lines)) >= _MANY_PARTS
    )


def _covered(tokens: Phrase, *vocabularies: frozenset[Phrase]) -> set[int]:
    """The lengths of the openings of `tokens` that are made of known phrases alone."""
    reached = {0}
    for start in range(len(tokens)):
        if start in reached:
            for end in range(start + 1, min(start + _LONGEST_PHRASE, len(tokens)) + 1):
                if any(tokens[start:end] in vocabulary for vocabulary in vocabularies):
                    reached.add(end)
    return reached


def _tokens(text: str) -> Phrase:
    text = text.casefold()
    if not text.isascii():
        text = "".join(char for char in unicodedata.normalize("NFKD", text) if unicodedata.category(char)[0] != "M")
    return tuple(_TOKEN.findall(_DRAWN_OUT.sub(r"\1", text)))


@cache
def _listed(listing: str) -> frozenset[str]:
    return frozenset(re.split(", |\n", listing.strip()))


@cache
def _phrases(listing: str) -> frozenset[Phrase]:
    return frozenset(map(_tokens, _listed(listing)))
