"""`/v1/models`, in one shape that both vendors' SDKs read, and in Codex's own."""

import asyncio
from contextlib import suppress

from ponder.core.errors import PonderError
from ponder.core.paths import JsonObject
from ponder.core.target import Target
from ponder.runtime.runtime import Runtime

_WAIT_SECONDS = 1
_CODEX_INSTRUCTIONS = (
    "You are a coding agent in the user's terminal and workspace. Use the tools that you are given to read the code "
    "before you change it, make the smallest change that does the job, and check your work by running it. Follow any "
    "AGENTS.md that applies. Leave changes that you did not make as they are, and ask before anything destructive. "
    "Keep working until the task is done, then say briefly what you changed and what you could not check."
)


async def callable_models(runtime: Runtime) -> dict[str, Target]:
    """By the name that a client would send: agents and aliases first."""
    router = runtime.router
    providers = [each for each in router.providers() if router.has_key(each) and not each.engine]
    served = await asyncio.gather(*(runtime.discovery.listed(each, _WAIT_SECONDS) for each in providers))
    names = [*router.config.agents, *router.aliases()]
    for provider, own in zip(providers, served, strict=True):
        names += (f"{provider.name}/{model}" for model in (*router.models(provider), *own))
    targets: dict[str, Target] = {}
    for name in names:
        with suppress(PonderError):
            targets[name] = router.target(name)
    return {name: target for name, target in targets.items() if not target.provider.engine}


def for_sdks(targets: dict[str, Target]) -> JsonObject:
    names = list(targets) or [None]
    data = [described(name, target) for name, target in targets.items()]
    return {"object": "list", "data": data, "has_more": False, "first_id": names[0], "last_id": names[-1]}


def described(name: str, target: Target) -> JsonObject:
    profile = target.profile
    return {
        "id": name,
        "object": "model",
        "created": 0,
        "owned_by": target.provider.name,
        "type": "model",
        "display_name": name,
        "created_at": "1970-01-01T00:00:00Z",
        "max_input_tokens": profile.context,
        "max_tokens": profile.max_tokens,
        "ponder": {"model": target.name, "accepts": profile.offered(), "known": profile.known},
    }


def for_codex(targets: dict[str, Target]) -> JsonObject:
    return {"models": [_for_codex(name, target, place) for place, (name, target) in enumerate(targets.items())]}


def _for_codex(name: str, target: Target, place: int) -> JsonObject:
    profile = target.profile
    levels = [level for level in profile.offered() if level != "off"]
    return {
        "slug": name,
        "display_name": name,
        "description": f"{target.name}, through ponder",
        "supported_reasoning_levels": [{"effort": level, "description": f"Think at {level}"} for level in levels],
        "shell_type": "unified_exec",
        "visibility": "list",
        "supported_in_api": True,
        "priority": place + 1,
        "support_verbosity": False,
        "context_window": profile.context,
        "truncation_policy": {"mode": "tokens", "limit": 10_000},
        "experimental_supported_tools": [],
        "base_instructions": _CODEX_INSTRUCTIONS,
    }
