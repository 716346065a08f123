"""The layer that a request names, and the order that stands for it."""

from dataclasses import dataclass

from msgspec.structs import replace

from ponder.core.errors import InvalidArgument, NotFound, did_you_mean, quoted
from ponder.routing.memory import Scope
from ponder.routing.order import Order
from ponder.server.api.route import Call
from ponder.sessions.layer_change import CLEAR, LayerChange, write_layer
from ponder.sessions.layer_view import Routing, SessionKind, layer_key, routing
from ponder.store.summaries import LONGEST_NAME, chat_agents

_NOBODY = ""  # a user with no layer, so that the host's shows alone


@dataclass(frozen=True, slots=True)
class Place:
    call: Call
    scope: Scope
    order: Order
    kind: SessionKind | None = None
    latest: str | None = None

    def shown(self) -> Routing:
        writable = self.call.caller.admin or self.scope in ("session", "user")
        found = routing(self.call.runtime.router, self.order, self.scope)
        return replace(found, kind=self.kind, latest=self.latest, writable=writable)

    async def write(self, change: LayerChange) -> Routing:
        if self.kind == "gateway" and change.model not in (None, CLEAR.model):
            name = quoted(self.order.session)
            raise InvalidArgument(f"model: the client of {name} names its own model. Change it in that program.")
        await write_layer(self.call.runtime, self.scope, layer_key(self.scope, self.order), change)
        return self.shown()


def host_place(call: Call) -> Place:
    return Place(call, "host", Order(user=_NOBODY))


def user_place(call: Call) -> Place:
    return Place(call, "user", Order(user=call.user))


def agent_place(call: Call, agent: str) -> Place:
    if agent not in (agents := call.runtime.config.agents):
        hint = did_you_mean(agent, agents)
        raise NotFound(f"{quoted(agent)} is not an agent.{hint} The config has: {', '.join(agents) or 'none'}.")
    return Place(call, "agent", Order(user=call.user, agent=agent))


async def session_place(call: Call, id: str) -> Place:
    """Any name will do: a conversation can be given its level before its first call has ended."""
    if len(id) > LONGEST_NAME:
        raise InvalidArgument(f"The session name {quoted(id)} is too long. The limit is {LONGEST_NAME} characters.")
    store, order = call.runtime.store, Order(user=call.user, session=id)

    def existing(agent: str | None) -> str | None:
        return agent if agent in call.runtime.config.agents else None

    if chats := await store.read(lambda connection: chat_agents(connection, call.user, [id])):
        return Place(call, "session", replace(order, agent=existing(chats[id]), default="auto"), "chat")
    for found in await store.receipts.conversations(call.user, limit=1, session=id):
        return Place(
            call, "session", replace(order, agent=existing(found.agent), model=found.model), "gateway", found.badge
        )
    return Place(call, "session", order, "unused")
