"""The layers that bear on an order, strongest first. At each scope, what was stored outranks the config file."""

from ponder.config.schema import ClientEffort, Config
from ponder.core.choice import Layer
from ponder.core.layers import Rung
from ponder.core.levels import Level, is_level, lower_of
from ponder.routing.memory import HOST_KEY, Memory, session_key
from ponder.routing.order import Order


def above_the_body(order: Order, memory: Memory) -> list[Rung]:
    """Those that outrank the effort fields of a client's request."""
    rungs = [Rung("message", Layer(order.effort, order.budget))]
    if order.session:
        rungs.append(Rung("session", memory.layer("session", session_key(order.user, order.session)), True))
    if order.parent_session:
        parent = memory.layer("session", session_key(order.user, order.parent_session))
        rungs.append(Rung("session", Layer(parent.effort if is_level(parent.effort) else None, parent.budget), True))
    return rungs


def below_the_body(order: Order, config: Config, memory: Memory) -> list[Rung]:
    rungs = [Rung("session", Layer(order.program_effort))] if order.program_effort else []
    if order.agent and (agent := config.agents.get(order.agent)):
        rungs.append(Rung("agent", memory.layer("agent", order.agent), True))
        rungs.append(Rung("agent", Layer(agent.effort, agent.budget, agent.model)))
    rungs.append(Rung("user", memory.layer("user", order.user), True))
    if user := config.users.get(order.user):
        rungs.append(Rung("user", Layer(user.effort, user.budget)))
    rungs.append(Rung("host", memory.layer("host", HOST_KEY), True))
    rungs.append(Rung("host", Layer(config.effort, config.budget, config.model)))
    return rungs


def ceiling_of(user: str, config: Config) -> Level | None:
    own = config.users[user].ceiling if user in config.users else None
    return lower_of(own, config.ceiling) if own else config.ceiling


def client_effort_of(order: Order, config: Config) -> ClientEffort:
    for scope in (config.agents.get(order.agent or ""), config.users.get(order.user), config):
        if scope and scope.client_effort:
            return scope.client_effort
    return "honor"
