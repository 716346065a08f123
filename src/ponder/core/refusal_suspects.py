"""The fields that a request sent, and which of them a complaint points at."""

import re
from typing import Literal

from msgspec import Struct

from ponder.core.levels import level_named
from ponder.core.paths import Fields
from ponder.core.refusal_text import words_of

Kind = Literal["level", "entries", "switch", "budget", "show", "sampling", "forced_tool"]

THINKING = re.compile(
    r"\b(?:thinks?|thinking|reasoning|razonamiento|raisonnement|ragionamento|racioc[ií]nio|denk\w*+|рассужд\w*+)\b"
    r"|思考|推理|思维|推論|추론|사고"
)

_KIND_OF_PATH: tuple[tuple[Kind, re.Pattern[str]], ...] = (
    ("forced_tool", re.compile(r"tool choice|function calling")),
    ("budget", re.compile(r"budget|(?:reasoning|thinking) (?:max )?tokens")),
    ("show", re.compile(r"summary|display|binding|include|exclude|format|split|history|clear|keep")),
    ("level", re.compile(r"effort|level")),
    ("switch", re.compile(r"think|reason|prompt mode")),
)
_OTHER_NAMES: dict[Kind, str] = {
    "level": r"(?<!best )\beffort\b|\b(?:thinking|reasoning) (?:level|depth|intensity)"
    r"|\besfuerzo|\besforço|aufwand|усили"
    r"|(?:思考|推理|推論)(?:强度|等级|级别|程度|力度|深度|レベル)|추론 (?:수준|강도)",
    "budget": r"\bbudget\b|预算|予算",
}
_NAMES_OF_LEAF = {"temperature": r"\btemperatur|温度|온도|температур|\btempérature", "summary": r"\bsummar(?:y|ies)\b"}
# Too common to point at a field without the name of the object that holds them.
_COMMON_LEAVES = {"type", "enabled", "mode", "max tokens", "think", "thinking", "reasoning", "n", "display", "exclude"}
_ENVELOPES = {"additional model request fields", "generation config", "inference config", "options", "extra body"}
_INSIDE_HISTORY = re.compile(r"\b(?:messages|input) \d|\bper (?:turn|message)|configuration update|mid conversation")
_OFF_VALUES = {"false", "0", "disabled", "none", "off"}


class Suspect(Struct, frozen=True):
    path: str
    value: str  # in plain words
    kind: Kind

    @property
    def switches_off(self) -> bool:
        return self.kind in ("level", "switch", "budget") and self.value in _OFF_VALUES

    def value_is_in(self, words: str) -> bool:
        return bool(self.value and re.search(rf"\b{re.escape(self.value)}\b(?! (?:\w+ )?tokens)", words))

    def named_at(self, words: str) -> int | None:
        """Where the text first names this very field."""
        *parents, leaf = self._steps()
        names = [_OTHER_NAMES.get("level" if self.kind == "entries" else self.kind), _NAMES_OF_LEAF.get(leaf)]
        if self.kind == "entries":
            names.append(r"configuration update")
        if leaf not in _COMMON_LEAVES:
            names.append(rf"\b{re.escape(leaf)}\b")
        if parents:
            names.append(rf"\b{re.escape(parents[-1])}[ :{{]+(?:\w+ )?{re.escape(leaf)}\b")
        found = re.search("|".join(filter(None, names)) or "(?!)", words)
        return found.start() if found else None

    def holder_is_in(self, words: str) -> bool:
        """The text names an object that holds the field, such as `chat_template_kwargs`."""
        holders = (step for step in self._steps()[:-1] if " " in step and step not in _ENVELOPES)
        return any(holder in words for holder in holders)

    def _steps(self) -> list[str]:
        return [words_of(step) for step in self.path.split(".")]


def suspects_in(sent: Fields, words: str) -> list[Suspect]:
    """A complaint about an effort is about either the entries inside the history or the request's own level."""
    suspects = [
        Suspect(path, words_of(str(value)[:40]), _kind(path, value))
        for path, value in sent.items()
        if value is not None
    ]
    kinds = {suspect.kind for suspect in suspects}
    if "entries" not in kinds:
        return suspects
    if _INSIDE_HISTORY.search(words):
        return [suspect for suspect in suspects if suspect.kind != "level"]
    return sorted(suspects, key=lambda suspect: suspect.kind == "entries")


def points_into_history(words: str) -> bool:
    return bool(_INSIDE_HISTORY.search(words))


def _kind(path: str, value: object) -> Kind:
    if "[]" in path:
        return "entries"
    words = words_of(path)
    kind = next((kind for kind, pattern in _KIND_OF_PATH if pattern.search(words)), None)
    takes_a_level = isinstance(value, str) and (level_named(value) or words == "think")
    return "level" if kind == "switch" and takes_a_level else kind or "sampling"
