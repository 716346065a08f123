"""A config file, or a mapping of the same keys, as a checked `Config`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from ponder.config.checks import check
from ponder.config.nodes import Node, from_python
from ponder.config.reading import read_effort, read_section
from ponder.config.schema import AgentConfig, Config, ThinkingContent
from ponder.core.errors import ConfigError
from ponder.core.history import History
from ponder.core.levels import Effort

_Inherited = TypeVar("_Inherited", History, ThinkingContent)

# Newest first: the first that is present decides.
_NEW_SESSION_KEYS = ("new_session_effort", "defaultEffort", "defaultThinking")
_OLD_THINKING: dict[Effort | None, Effort | None] = {"off": "low", "auto": None}
_REWRITER_KEYS = {"agent", "prompt"}


def load_config(path: Path | None) -> Config:
    if path is None:
        return Config()
    from ponder.config.yaml_file import read_file, read_yaml, spacing_hint

    data = read_file(path)
    try:
        return _config_of(read_yaml(data, path))
    except ConfigError as error:
        raise ConfigError(f"{error}{spacing_hint(data)}") from None


def parse_config(data: Mapping[str, Any], place: str = "config") -> Config:
    return _config_of(from_python(data, place))


def _config_of(root: Node) -> Config:
    current = {key: node for key, node in root.members.items() if key not in _NEW_SESSION_KEYS}
    config = read_section(root.holding(current) if root.members else root, Config)
    agents = {name: _completed(agent, config, root.at("agents", name)) for name, agent in config.agents.items()}
    config = replace(config, agents=agents, new_session_effort=_new_session_effort(root))
    check(config, root)
    return config


def _new_session_effort(root: Node) -> Effort | None:
    given = {key: read_effort(root.members[key]) for key in _NEW_SESSION_KEYS if key in root.members}
    key, effort = next(iter(given.items()), (None, None))
    return _OLD_THINKING.get(effort, effort) if key == "defaultThinking" else effort


def _completed(agent: AgentConfig, host: Config, node: Node) -> AgentConfig:
    """What an agent's `history` and `thinking_content` leave out is the host's."""
    history, content = agent.history, agent.thinking_content
    return replace(
        agent,
        history=history and _over(host.history, history, node.at("history")),
        thinking_content=content and _over(host.thinking_content, content, node.at("thinking_content")),
    )


def _over(host: _Inherited, own: _Inherited, node: Node) -> _Inherited:
    written = {key for key, member in node.members.items() if member.value is not None}
    if node.text is not None:
        written = {"mode"}
    if written & _REWRITER_KEYS:
        # The host's prompt would outrank the agent's own choice of rewriter.
        written |= _REWRITER_KEYS
    return replace(host, **{key: getattr(own, key) for key in written})
