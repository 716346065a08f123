"""The four stored layers."""

from msgspec import Struct

from ponder.server.api.places import agent_place, host_place, session_place, user_place
from ponder.server.api.route import Call, Routes
from ponder.sessions.layer_change import CLEAR, LayerChange
from ponder.sessions.layer_view import Routing

_SESSION = "/api/sessions/{id}/model-routing"
_AGENT = "/api/agents/{id}/model-routing"
_USER = "/api/preferences/model-routing"
_HOST = "/api/models/routing-defaults"

routes = Routes()


class Agent(Struct, frozen=True):
    name: str
    routing: Routing


class Agents(Struct, frozen=True):
    agents: list[Agent]


@routes.get(_SESSION)
async def read_session_layer(call: Call, id: str) -> Routing:
    """The layer of a chat, or of a gateway conversation."""
    return (await session_place(call, id)).shown()


@routes.put(_SESSION)
async def write_session_layer(call: Call, id: str, body: LayerChange) -> Routing:
    """Steers a session, from its next call on."""
    return await (await session_place(call, id)).write(body)


@routes.delete(_SESSION)
async def clear_session_layer(call: Call, id: str) -> Routing:
    """Clears a session's effort, budget and model."""
    return await (await session_place(call, id)).write(CLEAR)


@routes.get("/api/agents")
async def list_agents(call: Call) -> Agents:
    """The config's agents, each with its layer."""
    return Agents([Agent(name, agent_place(call, name).shown()) for name in call.runtime.config.agents])


@routes.get(_AGENT)
async def read_agent_layer(call: Call, id: str) -> Routing:
    """An agent's layer."""
    return agent_place(call, id).shown()


@routes.put(_AGENT, admin=True)
async def write_agent_layer(call: Call, id: str, body: LayerChange) -> Routing:
    """Sets an agent's layer, for every user."""
    return await agent_place(call, id).write(body)


@routes.delete(_AGENT, admin=True)
async def clear_agent_layer(call: Call, id: str) -> Routing:
    """Clears an agent's stored layer, so that the config file's applies again."""
    return await agent_place(call, id).write(CLEAR)


@routes.get(_USER)
async def read_user_layer(call: Call) -> Routing:
    """The caller's default."""
    return user_place(call).shown()


@routes.put(_USER)
async def write_user_layer(call: Call, body: LayerChange) -> Routing:
    """Sets the caller's default."""
    return await user_place(call).write(body)


@routes.delete(_USER)
async def clear_user_layer(call: Call) -> Routing:
    """Clears the caller's stored default, so that the config file's applies again."""
    return await user_place(call).write(CLEAR)


@routes.get(_HOST)
async def read_host_layer(call: Call) -> Routing:
    """The host's layer."""
    return host_place(call).shown()


@routes.put(_HOST, admin=True)
async def write_host_layer(call: Call, body: LayerChange) -> Routing:
    """Sets the host's layer. The ceilings are the config file's alone."""
    return await host_place(call).write(body)


@routes.delete(_HOST, admin=True)
async def clear_host_layer(call: Call) -> Routing:
    """Clears the host's stored layer, so that the config file's applies again."""
    return await host_place(call).write(CLEAR)
