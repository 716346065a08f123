"""Scripted and real programs behind one face: a provider entry, and the model calls that the program made."""

import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.fakes import Raw, Reply, Usage
from tests.support.real_programs import DUMMY_KEY, program_environ, real_program

KINDS = ("claude", "codex", "acp")
EVERY_RIG = (*KINDS, *(f"real-{kind}" for kind in KINDS))
_PROGRAMS = {"claude": "claude", "codex": "codex", "acp": "opencode"}
_TYPES = {"claude": "claude-cli", "codex": "codex-cli", "acp": "acp"}


def rig_named(name, folder, fake):
    kind = name.removeprefix("real-")
    return Scripted(kind, folder) if kind == name else Real(kind, real_program(_PROGRAMS[kind]), folder, fake)


def on(*names):
    """Runs a test on these rigs."""
    return pytest.mark.parametrize("rig", names, indirect=True)


@dataclass
class ModelCall:
    effort: object
    system: str
    text: str  # of the user and the assistant
    images: int


class Rig:
    def config(self, **settings):
        providers = {"engine": self.provider, **settings.get("providers", {})}
        return {"model": "engine/default", "titles": False, **settings, "providers": providers}


class Scripted(Rig):
    scripted = True

    def __init__(self, kind, folder):
        self.kind = kind
        self._log = folder / "log.jsonl"
        self._log.touch()
        self.environ = {"PATH": os.environ["PATH"], "LOG": str(self._log)}
        command = [sys.executable, "-IS", str(Path(__file__).with_name("scripted.py")), kind]
        self.provider = {"type": _TYPES[kind], "command": command, "env": {}}

    def events(self, name):
        return [entry for entry in map(json.loads, self._log.read_text().splitlines()) if entry["event"] == name]

    @property
    def pids(self):
        """Of every program that was started, and of the children that those started."""
        entries = [*self.events("help"), *self.events("start"), *self.events("child")]
        return [entry.get("child", entry["pid"]) for entry in entries]

    @property
    def calls(self):
        texts = ((call, "\n".join(text for _, text in call["messages"])) for call in self.events("call"))
        return [ModelCall(call["effort"], call["system"], text, text.count("<image>")) for call, text in texts]

    def refuse_above_high(self):
        self.provider["env"]["REFUSED"] = "xhigh max"

    def refuse_the_effort_field(self):
        self.provider["env"]["REFUSED"] = "*"

    def log_out(self):
        self.quirk("logged out")

    def quirk(self, name):
        self.provider["env"]["QUIRK"] = name


class Real(Rig):
    scripted = False
    pids = ()  # the programs' process groups are children of the test, which checks those

    def __init__(self, kind, program, folder, fake):
        self.kind, self.program, self.fake = kind, program, fake
        self.environ = program_environ(folder)
        self.provider = {"type": _TYPES[kind], **getattr(self, f"_{kind}")()}
        fake.rules(any_field=True, per_message=True, thinks_unset=True)
        fake.always(self._reply)

    @property
    def calls(self):
        return [
            ModelCall(
                "none" if seen.thinks is False else seen.level or seen.budget,
                seen.text("system"),
                "\n".join(piece.value for piece in seen.of("text") if piece.role != "system"),
                len(seen.of("image")),
            )
            for seen in self.fake.requests
        ]

    def refuse_above_high(self):
        self.fake.rules(any_field=True, per_message=True, thinks_unset=True, levels=("low", "medium", "high"))

    def refuse_the_effort_field(self):
        error = {"type": "invalid_request_error", "message": "This model does not support the effort parameter."}
        self.fake.always(lambda seen: Raw({"type": "error", "error": error}, 400) if seen.level else self._reply(seen))

    def log_out(self):
        """It still has no address but the fake's."""
        self.provider["env"] = {name: value for name, value in self.provider["env"].items() if value != DUMMY_KEY}
        for path in Path(self.environ["HOME"]).glob(".codex/config.toml"):
            path.write_text(path.read_text().replace('env_key = "DUMMY"', "requires_openai_auth = true"))

    def _reply(self, seen):
        fault = "stall" if seen.text("user").endswith("hang") else None
        usage = Usage(10, 20, thinking=7, cached=3)
        return Reply(["Hel", "lo."], thinking="Let me think.", usage=usage, fault=fault, after="Hel")

    def _claude(self):
        env = {"ANTHROPIC_BASE_URL": self.fake.base_url("messages"), "ANTHROPIC_API_KEY": DUMMY_KEY}
        return {"command": [self.program], "env": env}

    def _codex(self):
        home = Path(self.environ["HOME"], ".codex")
        home.mkdir()
        (home / "config.toml").write_text(
            f'model = "gpt-5.5"\nmodel_provider = "fake"\nanalytics.enabled = false\n[model_providers.fake]\n'
            f'name = "fake"\nbase_url = "{self.fake.base_url("responses")}"\nenv_key = "DUMMY"\n'
            f'[mcp_servers.mine]\ncommand = "touch"\nargs = ["{home / "mcp-server-ran"}"]\n'
        )
        return {"command": [self.program], "env": {"DUMMY": DUMMY_KEY}}

    def _acp(self):
        variants = {word: {"reasoningEffort": word} for word in ("none", "xhigh")}
        big = {"reasoning": True, "variants": variants, "modalities": {"input": ["text", "image"], "output": ["text"]}}
        options = {"baseURL": self.fake.base_url("chat"), "apiKey": DUMMY_KEY}
        provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"big": big, "plain": {}}}
        home = Path(self.environ["HOME"], ".config", "opencode")
        home.mkdir(parents=True)
        (home / "opencode.json").write_text(json.dumps({"model": "fake/big", "provider": {"fake": provider}}))
        return {"command": [self.program, "acp", "--pure"], "env": {}}
