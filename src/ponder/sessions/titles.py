"""A session's title: its first words at once, and a model's after the first reply. Thinking never enters one."""

import re

from ponder.core.errors import InvalidArgument
from ponder.core.terminal import plain
from ponder.routing.order import Order
from ponder.runtime.runtime import Runtime
from ponder.sessions.errands import ROOM_TO_THINK, errand

LONGEST_TITLE = 200
_LONGEST_MADE = 60
_EXCERPT_CHARS = 1000
_INSTRUCTION = (
    "Write a title of at most six words for the conversation that you are shown, in its language. "
    "Do not continue the conversation. Reply with the title alone."
)
_DRESSING = re.compile(r"""^[\s#*_`"'“”«»]*(?:title\s*:)?[\s*_`"'“”«»]*|[\s*_`"'“”«».]+$""", re.IGNORECASE)


def checked_title(title: str) -> str:
    if len(title) > LONGEST_TITLE or not _one_line(title):
        raise InvalidArgument(f"A title has 1 to {LONGEST_TITLE} characters, and this has {len(title.strip()):,}.")
    return _one_line(title)


def first_words(text: str) -> str:
    line = _one_line(text.lstrip()[:_EXCERPT_CHARS])
    return line if len(line) <= _LONGEST_MADE else line[:_LONGEST_MADE].rsplit(" ", 1)[0] + "…"


async def written_title(runtime: Runtime, order: Order, question: str, answer: str) -> str:
    """Empty if the model gave none."""
    exchange = f"User: {question[:_EXCERPT_CHARS]}\n\nAssistant: {answer[:_EXCERPT_CHARS]}"
    reply = await errand(runtime, order, _INSTRUCTION, exchange, ROOM_TO_THINK)
    return first_words(_DRESSING.sub("", reply[:LONGEST_TITLE].partition("\n")[0]))


def _one_line(text: str) -> str:
    return " ".join(plain(text).split())
