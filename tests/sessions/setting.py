"""The config of the session tests: a model for each state of the header, and an agent for each kind of history."""

from tests.support import models

_LEVELS = {"wire": "reasoning_effort"}
_EAGER = {"keep_last": 1, "token_threshold": 0}


def config_for(fake, **settings):
    box = {
        "deep": _LEVELS | {"accepts": ["off", "low", "medium", "high"], "context": 1000, "alias": "deep"},
        "mapped": _LEVELS | {"accepts": ["low", "medium", "xhigh"], "levels": {"high": "xhigh"}, "context": 1_000_000},
        "omitting": _LEVELS | {"accepts": ["low", "medium", "high"], "levels": {"high": None}},
        "plain": {"accepts": []},
        "capped": {"max_tokens": 500},
    }
    agents = {
        "coder": {"model": "box/mapped", "effort": "high", "system": "You write code."},
        "steady": {"model": "box/deep", "fallback": ["box/mapped"]},
        "private": {"thinking_content": {"capture": False}},
        "brief": {"thinking_content": {"max_chars": 20}},
        "dropper": {"history": "drop"},
        "stripper": {"history": {"mode": "strip", **_EAGER}},
        "patient": {"history": {"mode": "strip", "keep_last": 3, "token_threshold": 10}},
        "rewriter": {"history": {"mode": "rewrite", "prompt": "condense", **_EAGER}},
        "delegator": {"history": {"mode": "rewrite", "agent": "editor", **_EAGER}},
        "editor": {"model": "box/plain", "system": "You edit."},
    }
    usual = {"model": "box/deep", "titles": False, "agents": agents, "prompts": {"condense": "Condense this."}}
    return models.config_for(fake, providers={"box": fake.provider("chat", "box", models=box)}, **usual | settings)
