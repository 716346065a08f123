"""What a config must satisfy beyond the type of each key."""

import re
from urllib.parse import urlsplit

from ponder.config.nodes import Node
from ponder.config.overrides import check_wire
from ponder.config.reading import parsed
from ponder.config.schema import Config, Controls, ProviderConfig
from ponder.core.errors import did_you_mean, quoted
from ponder.core.history import History
from ponder.core.levels import LEVELS, RANK

_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_ROUTE = re.compile(r"(/chat/completions|(?<=/v1)/responses|/v1/messages|/api/chat)/?$")
_AUTO_CEILINGS = LEVELS[RANK["low"] :]


def check(config: Config, root: Node) -> None:
    if config.auto_ceiling not in _AUTO_CEILINGS:
        advice = f" Auto never goes below low. Accepted: {', '.join(_AUTO_CEILINGS)}."
        raise root.at("auto_ceiling").is_not("a ceiling for Auto", advice)
    for name, provider in config.providers.items():
        _check_name(name, root.at("providers", name), "/@")
        _check_provider(provider, root.at("providers", name))
    _check_rewrite(config.history, config, root.at("history"))
    for name, agent in config.agents.items():
        _check_name(name, root.at("agents", name), "/@")
        if agent.history:
            _check_rewrite(agent.history, config, root.at("agents", name, "history"))
    _check_aliases(config, root)
    _check_users(config, root)


def _check_name(name: str, node: Node, reserved: str) -> None:
    if not name or not name.isprintable() or name != name.strip():
        raise node.error(f"{quoted(name)} is not a name. Use visible characters, with no space at either end.")
    if mark := next((mark for mark in reserved if mark in name), None):
        raise node.error(f"the name {quoted(name)} holds {mark}, which divides provider/model@effort. Rename it.")


def _check_provider(provider: ProviderConfig, node: Node) -> None:
    if provider.base_url is not None:
        _check_address(provider.base_url, node.at("base_url"))
    if provider.api_key_env is not None:
        _check_variable(provider.api_key_env, node.at("api_key_env"))
        if provider.api_key_command:
            raise node.at("api_key_command").error("api_key_env is set too. Keep one of the two.")
    for name, value in provider.headers.items():
        if not (_HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
            header = node.at("headers", name) if _HEADER_NAME.fullmatch(name) else node.at("headers")
            raise header.error("a header is `Name: value`, in ASCII and on one line, with no space in its name.")
    _check_controls(provider, node)
    for name, model in provider.models.items():
        _check_name(name, node.at("models", name), "")
        _check_controls(model, node.at("models", name))


def _check_address(url: str, node: Node) -> None:
    if not _is_address(url):
        shown = "this" if re.search(r"[@?]|^[^:./]*$", url) else quoted(url)
        raise node.error(f"{shown} is not an address. Write http://HOST:PORT/PATH, or https://….")
    parts = urlsplit(url)
    if "@" in parts.netloc:
        raise node.error("errors show this address, so it cannot hold a login. Use api_key_env, or headers.")
    if route := _ROUTE.search(parts.path):
        raise node.error(f"ponder adds {route[1]} itself. Take it off the end of the address.")


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and " " not in url
    except ValueError:
        return False


def _check_controls(controls: Controls, node: Node) -> None:
    for wire in controls.wire or ():
        parsed(node.at("wire").holding(wire), check_wire)


def _check_variable(name: str, node: Node) -> None:
    if not _VARIABLE.fullmatch(name):
        raise node.is_not("the name of a variable", " Write the name alone, such as MY_KEY: no $, and never the key.")


def _check_rewrite(history: History, config: Config, node: Node) -> None:
    if history.mode != "rewrite":
        return
    if not (history.prompt or history.agent):
        raise node.error("rewrite needs `agent` (one of agents) or `prompt` (one of prompts). Add one, or use strip.")
    key, name, known = (
        ("prompt", history.prompt, [*config.prompts]) if history.prompt else ("agent", history.agent, [*config.agents])
    )
    if name not in known:
        accepted = f"Accepted: {', '.join(known)}." if known else f"Add it under {key}s."
        raise node.at(key).error(f"there is no {key} {quoted(name)}.{did_you_mean(name, known)} {accepted}")


def _check_aliases(config: Config, root: Node) -> None:
    owners = {name: f"the agent at {root.at('agents', name).source}" for name in config.agents}
    for provider_name, provider in config.providers.items():
        for model_name, model in provider.models.items():
            if model.alias is None:
                continue
            node = root.at("providers", provider_name, "models", model_name, "alias")
            _check_name(model.alias, node, "@")
            if model.alias in owners:
                raise node.error(f"{quoted(model.alias)} already names {owners[model.alias]}. Rename one.")
            owners[model.alias] = f"{provider_name}/{model_name}"


def _check_users(config: Config, root: Node) -> None:
    owners: dict[str, str] = {}
    for name, user in config.users.items():
        _check_name(name, root.at("users", name), "")
        node = root.at("users", name, "key_env")
        _check_variable(user.key_env, node)
        if owners.setdefault(user.key_env, name) != name:
            raise node.error(f"the user {quoted(owners[user.key_env])} has the same variable. Give each their own.")
