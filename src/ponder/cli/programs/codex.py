"""Codex."""

import json
from collections.abc import Mapping

from ponder.cli.programs.launch import KEY_VARIABLE, Launch, Setup

_EFFORT = "model_reasoning_effort"


def launch(setup: Setup) -> Launch:
    model = setup.needed_model("codex")
    typed = any(f"{_EFFORT}=" in each.replace(" ", "") for each in setup.arguments)
    # ponder's effort takes the place of one that its config file has kept.
    start = None if typed or setup.effort is None else "none" if setup.effort == "off" else setup.effort
    # A list that Codex fetched itself would replace the user's models_cache.json.
    catalog, listed = setup.folder / "models.json", setup.listing(client_version="0", run=model.id)["models"]
    unasked = start or "native"  # without a default, its picker would offer the first level: none
    entries = [entry | {"default_reasoning_level": unasked} for entry in listed]
    catalog.write_text(json.dumps({"models": entries}), encoding="utf-8")
    provider = {
        "name": "ponder",
        "base_url": f"{setup.url}/v1",
        "wire_api": "responses",
        "env_key": KEY_VARIABLE,
        "http_headers": setup.marking(unasked),
    }
    settings = {
        "model_provider": "ponder",
        "model_providers.ponder": provider,
        "model": model.id,
        "model_catalog_json": str(catalog),
        _EFFORT: start,
    }
    own = [word for key, value in settings.items() if value for word in ("-c", f"{key}={_toml(value)}")]
    return Launch([*own, *setup.arguments], {**setup.environ, KEY_VARIABLE: setup.key})


def _toml(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key} = {_toml(member)}" for key, member in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)
