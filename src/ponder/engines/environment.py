"""The environment of an engine's program: none of ponder's keys, and no address that leads back to ponder."""

from collections.abc import Sequence
from urllib.parse import urlsplit

from ponder.core.addresses import is_loopback
from ponder.core.secrets import SHORTEST_KEY
from ponder.routing.router import Router

_RUN_MARKS = ("ANTHROPIC_CUSTOM_HEADERS", "OPENCODE_CONFIG_CONTENT")  # as `ponder run` sets them
_AWS_KEYS = {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"}


def child_environment(router: Router, own_addresses: Sequence[str]) -> dict[str, str]:
    keys = {name for provider in router.providers() for name in provider.key_env}
    keys |= {user.key_env for user in router.config.users.values()}
    if any(provider.auth == "aws" for provider in router.providers()):
        keys |= _AWS_KEYS
    # `ponder run` and people copy a key to the variable that another program reads.
    secrets = {router.environ.get(name, "").strip() for name in (*keys, "PONDER_KEY")}
    keys |= {name for name, value in router.environ.items() if len(value) >= SHORTEST_KEY and value.strip() in secrets}
    ports = {urlsplit(address).port for address in own_addresses}
    return {
        name: value
        for name, value in router.environ.items()
        if not (name in keys or name.startswith("PONDER_") or _leads_back(name, value, ports))
    }


def _leads_back(name: str, value: str, ports: set[int | None]) -> bool:
    if name in _RUN_MARKS:
        return "ponder-" in value
    try:
        url = urlsplit(value.strip())
        # Any model address on this machine may be another ponder, such as the one behind `ponder run`.
        is_local_model = name.endswith(("_BASE_URL", "_API_BASE")) and is_loopback(url.hostname or "")
        return url.scheme in ("http", "https") and (is_local_model or (url.port is not None and url.port in ports))
    except ValueError:
        return False
