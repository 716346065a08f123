"""`ponder.plan`: its arguments work in an SDK that has nothing of ponder in it."""

import httpx2
import pytest

import ponder
from tests.support.clients import CLIENT_KEY, Conversation, plain_request
from tests.support.library import LOCAL
from tests.support.models import audit, enforce_rules


@pytest.mark.parametrize("effort", ["off", "minimal", "low", "medium", "high", "xhigh", "max", "on", "auto", "native"])
@pytest.mark.parametrize(
    ("model", "dialect"),
    [
        ("anthropic/claude-opus-4-6", None),
        ("anthropic/claude-haiku-4-5", None),
        ("openai/gpt-5.5", None),
        ("openai/gpt-5.5", "chat"),
        ("deepseek/deepseek-v4-flash", None),
        ("vllm/qwen3-8b", None),
    ],
)
def test_the_provider_takes_the_planned_arguments(fake, model, dialect, effort):
    enforce_rules(fake)
    planned = ponder.plan(model, effort, max_tokens=4096, dialect=dialect)
    provider, name = model.split("/")
    form = Conversation("", planned.receipt.dialect, name).form
    address = f"{fake.url}/{provider}{form.root}"
    with form.sdks[0](base_url=address, api_key=CLIENT_KEY, max_retries=0, http_client=httpx2.Client(**LOCAL)) as sdk:
        form.resource(sdk).create(**plain_request(planned.receipt.dialect, name), **planned.kwargs)
    audit(planned.receipt.to_dict() | {"attempts": 1}, fake.requests)


@pytest.mark.parametrize(
    ("model", "kwargs"),
    [
        ("gemini-3-pro-preview", {"config": {"thinkingConfig": {"thinkingLevel": "HIGH"}}}),
        ("ollama/gpt-oss", {"think": "high"}),
        ("gpt-4o", {}),
    ],
)
def test_other_sdks_get_their_own_arguments(model, kwargs):
    assert ponder.plan(model, "high").kwargs == kwargs


def test_a_plan_is_the_same_every_time_and_shares_nothing():
    first = ponder.plan("anthropic/claude-opus-4-6", "xhigh")
    assert first == ponder.plan("anthropic/claude-opus-4-6", "xhigh")
    first.kwargs["thinking"]["type"] = "spoiled"
    assert ponder.plan("anthropic/claude-opus-4-6", "xhigh").kwargs["thinking"] == {"type": "adaptive"}


def test_auto_picks_from_the_prompt():
    picks = [ponder.plan("gpt-5.5", "auto", prompt=text).receipt.applied for text in ("Thanks!", "Prove that 2 > 1.")]
    assert picks == ["low", "high"]


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ({"effort": "hihg"}, "Did you mean 'high'"),
        ({"model": "antropic/claude-opus-4-6"}, "Did you mean 'anthropic'"),
        ({"model": None}, "model: .* is not a name"),
        ({"max_tokens": 0}, "max_tokens: 0 is not an output cap"),
        ({"prompt": ["Hi"]}, "prompt: .* is not a text"),
        ({"dialect": "respones"}, "Did you mean 'responses'"),
        ({"effort": "max", "strict": True}, "It accepts: off, low"),
        ({"model": "cc/default", "config": {"providers": {"cc": {"type": "claude-cli"}}}}, "is an engine"),
    ],
)
def test_a_bad_argument_is_named(arguments, told):
    with pytest.raises(ponder.PonderError, match=told):
        ponder.plan(**{"model": "gpt-5.5", "effort": "high"} | arguments)
