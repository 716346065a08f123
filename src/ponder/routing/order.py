"""Who wants a call, and what they said about it outside the request's body."""

from msgspec import Struct

from ponder.config.schema import LOCAL_USER
from ponder.core.levels import Effort, Level


class Order(Struct, frozen=True, kw_only=True):
    model: str | None = None  # `provider/model`, an alias or an agent, perhaps with `@effort`; None: the layers' model
    user: str = LOCAL_USER
    agent: str | None = None
    session: str | None = None
    parent_session: str | None = None
    effort: Effort | None = None  # the message's layer
    budget: int | None = None
    turn: str | None = None  # the kind of turn, for Auto
    usual_turn: str = "chat"  # where neither the order nor its agent names a kind
    purpose: str | None = None
    default: Effort | None = None  # when no layer is set: `auto` in ponder's own chat and `ask`
    program_effort: Effort | None = None  # from `ponder run -e`: ranks just below an effort typed in the program
    unasked: Effort | None = None  # from `ponder run`: what the program sends when its user chose nothing
    strict: bool = False
    earlier: tuple[Level, ...] = ()  # a stored session's level in each earlier turn
    bare: bool = False  # for `probe` and `tune`: no fallback, and no budget but the order's own
    repair: bool = True  # False, for `probe`: a refusal is raised as it came
    verbatim: str | None = None  # for `probe`: this word goes in the level field, whatever the profile says
