"""`history: rewrite`: a model shortens the thinking of old turns, once. The copy that people see stays as it was."""

from collections.abc import Sequence

from msgspec.structs import replace

from ponder.core.history import History, aged
from ponder.core.messages import Entry, Message, Part, State, Thinking
from ponder.core.receipt import Note, tokens_in
from ponder.routing.order import Order
from ponder.runtime.runtime import Runtime
from ponder.sessions.errands import ROOM_TO_THINK, errand
from ponder.sessions.past import conversation
from ponder.store.sessions_records import Kept

# The user waits for these calls, so a long session that is switched to rewrite catches up over several turns.
_MOST_A_TURN = 4
_INSTRUCTION = (
    "You are shown a model's reasoning. Condense it to its conclusions and the facts that they rest on, in the first "
    "person. Reply with the condensed text alone."
)
_SIGNED = Note("rewrite_signed", "signed thinking cannot be rewritten, so it was kept; `history: strip` removes it")


def due(kept: Sequence[Kept], history: History, origin: str) -> list[int]:
    """The positions of the replies to rewrite now. Thinking from another origin is not sent, so it is left alone."""
    outline = [
        Entry(position, message.role == "user", len(message.thinking) if _own(message.parts, origin) else None)
        for position, message in conversation(kept)
    ]
    return [position for position in aged(outline, history) if not kept[position].rewritten][:_MOST_A_TURN]


async def rewritten(runtime: Runtime, order: Order, history: History, kept: Kept) -> tuple[Kept, Note]:
    """`order` is the turn's, with its model settled."""
    thoughts = [part for part in kept.parts if isinstance(part, Thinking)]
    states = [part.state for part in thoughts if part.state]
    done = replace(kept, rewritten=True)
    if not all("unsigned" in state.data for state in states):
        return done, _SIGNED
    long = Message("assistant", kept.parts).thinking
    short = await errand(runtime, *_rewriter(runtime, order, history), long, tokens_in(len(long)) + ROOM_TO_THINK)
    if not 0 < len(short) < len(long):
        return done, Note("rewrite_unused", "a rewrite of earlier thinking was no shorter, so the original was kept")
    # Fields beside the text, such as a summary, would bring the long text back.
    thinking = Thinking(short, State(states[0].origin, {"unsigned": short}))
    parts = (thinking, *(part for part in kept.parts if not isinstance(part, Thinking)))
    said = f"earlier thinking was rewritten, from ~{tokens_in(len(long)):,} to ~{tokens_in(len(short)):,} tokens"
    return replace(done, parts=parts), Note("thinking_rewritten", said)


def _rewriter(runtime: Runtime, order: Order, history: History) -> tuple[Order, str]:
    """The config has been checked: it names a prompt or an agent that exists."""
    own = Order(model=order.model, user=order.user, agent=order.agent, purpose="rewrite")
    if history.prompt or not history.agent:
        return own, runtime.config.prompts[history.prompt or ""]
    agent = runtime.config.agents[history.agent]
    return replace(own, agent=history.agent, model=None if agent.model else order.model), agent.system or _INSTRUCTION


def _own(parts: Sequence[Part], origin: str) -> bool:
    return any(isinstance(part, Thinking) and part.state and part.state.origin == origin for part in parts)
