"""One real model for each upstream dialect, the rules that its provider enforces, and a client that audits receipts."""

import itertools
import time

import pytest

from tests.support.clients import CLIENTS, Conversation
from tests.support.fakes import DIALECTS

MODELS = {
    "chat": "deepseek-v4-flash",
    "responses": "gpt-5.5",
    "messages": "claude-opus-4-6",
    "gemini": "gemini-3-pro-preview",
    "converse": "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
    "ollama": "qwen3.8",
}
RULES = {
    "chat": {"levels": ("low", "high", "max"), "thinks_unset": True, "past": "demand", "refuses_forced_tool": True},
    "responses": {"levels": ("none", "low", "medium", "high", "xhigh"), "thinks_unset": True, "refuses_sampling": True},
    "messages": {"levels": ("low", "medium", "high", "max"), "prefix_bound": True, "hides_thinking": True},
    "gemini": {"levels": ("low", "high"), "must_think": True, "past": "demand"},
    "converse": {"levels": (), "modes": ("enabled", "disabled")},
    "ollama": {"levels": ("low", "medium", "xhigh"), "level_status": 500, "thinks_unset": True},
}

every_client = pytest.mark.parametrize("client", CLIENTS)
every_upstream = pytest.mark.parametrize("upstream", DIALECTS)
streamed_and_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])

_EFFORT_FIELDS = """reasoning_effort reasoning.effort reasoning.enabled reasoning.max_tokens output_config.effort think
thinking.type thinking.budget_tokens enable_thinking chat_template_kwargs.enable_thinking thinking_token_budget
thinking_budget_tokens generationConfig.thinkingConfig.thinkingLevel generationConfig.thinkingConfig.thinkingBudget"""
_EFFORT_PATHS = [prefix + path for path in _EFFORT_FIELDS.split() for prefix in ("", "additionalModelRequestFields.")]
_numbers = itertools.count()


def every_pair(test):
    return every_upstream(every_client(streamed_and_not(test)))


def known(upstream):
    return f"{upstream}/{MODELS[upstream]}"


def unknown(provider):
    """A model that is in no catalog, and of which no gateway has learned anything."""
    return f"{provider}/novel-{next(_numbers)}"


def config_for(fake, **settings):
    """A provider named after each dialect, `twin-…` as a second account there, and `box`, a compatible server."""
    providers = {"box": fake.provider("chat", "box")}
    for dialect, prefix in itertools.product(DIALECTS, ("", "twin-")):
        particular = {"type": "deepseek"} if dialect == "chat" else {}
        providers[prefix + dialect] = fake.provider(dialect, prefix + dialect, **particular)
    return settings | {"providers": providers | settings.get("providers", {})}


def enforce_rules(fake):
    for upstream, model in MODELS.items():
        fake.rules(model, **RULES[upstream])


def audit(receipt, requests):
    """Holds a receipt against the requests that the provider received for that call."""
    seen = requests[-1]
    assert receipt["model"] == f"{seen.provider}/{seen.model}"
    assert receipt["attempts"] == len(requests)
    assert {path: seen.at(path) for path in receipt["sent"]} == receipt["sent"]
    assert {path for path in _EFFORT_PATHS if seen.at(path) is not None} <= receipt["sent"].keys()
    if receipt["applied"] == "off":
        assert not seen.thinks
    elif receipt["applied"] and seen.level and not any(note["code"] == "mapped" for note in receipt["notes"]):
        assert seen.level.lower() == receipt["applied"]


def wait_until(condition, seconds=20, pause=0.005):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "what the test waits for did not happen"
        time.sleep(pause)
    return result


class Audited(Conversation):
    """Every answer's receipt is held against what `fake` received. `level` is sent as the `ponder-effort` header."""

    def __init__(self, fake, *arguments, **options):
        super().__init__(*arguments, **options)
        self.fake = fake

    def send(self, **options):
        options = self.options | options
        if level := options.pop("level", None):
            options["headers"] = {"ponder-effort": level} | options.get("headers", {})
        before = len(self.fake.requests)
        answer = self.call(**options)
        audit(answer.receipt, self.fake.requests[before:])
        assert answer.header["id"] == answer.receipt["id"]
        return answer
