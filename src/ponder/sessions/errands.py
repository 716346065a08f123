"""The calls that a session makes for itself: a title, and a shorter text for old thinking."""

from ponder.core.messages import Message, Request, Text
from ponder.core.tags import split_stray
from ponder.routing.order import Order
from ponder.runtime.runtime import Runtime

ROOM_TO_THINK = 2048  # tokens, for a model that must think


async def errand(runtime: Runtime, order: Order, system: str, text: str, max_tokens: int) -> str:
    """The answer without any thinking; empty if it was cut short."""
    messages = (Message("system", (Text(system),)), Message("user", (Text(text),)))
    reply = await runtime.complete(order, Request(messages=messages, max_tokens=max_tokens))
    if reply.ending.reason != "stop":
        return ""
    _, answer = split_stray(reply.message.text) or ("", reply.message.text)
    return answer.strip()
