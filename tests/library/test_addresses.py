"""Which provider the library takes an SDK's address for, and what it will not send."""

import anthropic
import openai
import pytest

import ponder
from tests.support.clients import CLIENT_KEY, plain_request
from tests.support.fakes import Raw
from tests.support.library import Detour

GOOGLE = "https://generativelanguage.googleapis.com/v1beta/openai/"
BOX = "http://box.test:8000/v1"
DOWN = Raw({"error": {"message": "Down."}}, 503)


@pytest.fixture
def sdk(fake):
    def made(kind=openai.OpenAI, settings=None, **options):
        http = ponder.http_client(**{"effort": "max"} | (settings or {}), transport=Detour(fake), trust_env=False)
        return kind(**{"api_key": CLIENT_KEY, "max_retries": 0, "http_client": http} | options)

    return made


def ask(client, model, **fields):
    return ponder.receipt(client.chat.completions.create(**plain_request("chat", model, **fields)))


@pytest.mark.parametrize(
    ("address", "provider", "model", "route", "sent"),
    [
        (None, None, "gpt-5.5", "/v1/chat/completions", {"reasoning_effort": "xhigh"}),
        (None, None, "openai/gpt-5.5", "/v1/chat/completions", {"reasoning_effort": "xhigh"}),
        (
            "https://api.deepseek.com/v1",
            None,
            "deepseek-v4-flash",
            "/v1/chat/completions",
            {"reasoning_effort": "max", "thinking.type": "enabled"},
        ),
        (
            "https://openrouter.ai/api/v1",
            None,
            "anthropic/claude-opus-4.6",
            "/api/v1/chat/completions",
            {"reasoning.effort": "max"},
        ),
        (
            "https://api.anthropic.com/v1/",
            None,
            "claude-opus-4-6",
            "/v1/messages",
            {"output_config.effort": "max", "thinking.type": "adaptive"},
        ),
        (GOOGLE, None, "gemini-3-pro-preview", "/v1beta/openai/chat/completions", {"reasoning_effort": "high"}),
        (
            GOOGLE,
            "google",
            "gemini-3-pro-preview",
            "/v1beta/models/gemini-3-pro-preview:generateContent",
            {"generationConfig.thinkingConfig.thinkingLevel": "HIGH"},
        ),
        (BOX, None, "novel", "/v1/chat/completions", {"reasoning_effort": "max"}),
        (BOX, "vllm", "Qwen/Qwen3-8B", "/v1/chat/completions", {"chat_template_kwargs.enable_thinking": True}),
    ],
)
def test_the_address_names_the_provider(fake, sdk, address, provider, model, route, sent):
    client = sdk(settings={"provider": provider}, base_url=address)
    receipt = ask(client, model)

    assert (fake.last.provider, fake.last.path) == (client.base_url.host, route)
    assert receipt.sent == sent == {path: fake.last.at(path) for path in sent}
    assert [value for value in fake.last.headers.values() if CLIENT_KEY in value] in (
        [CLIENT_KEY],
        [f"Bearer {CLIENT_KEY}"],
    )


def test_azure_keeps_its_route_version_and_key(fake, sdk):
    client = sdk(openai.AzureOpenAI, azure_endpoint="https://acme.test", api_version="2025-04-01-preview")
    assert str(ask(client, "gpt-5.5")) == "max→xhigh (host)"
    assert fake.last.path == "/openai/deployments/gpt-5.5/chat/completions"
    assert (fake.last.query, fake.last.headers["api-key"]) == ({"api-version": "2025-04-01-preview"}, CLIENT_KEY)


def test_a_config_s_rows_apply_at_its_provider_s_address(fake, sdk, tmp_path):
    path = tmp_path / "ponder.yaml"
    rows = "{big: {alias: qwen, accepts: [low, medium, xhigh], levels: {max: xhigh}}}"
    path.write_text(f"\ufeffproviders:\r\n  box: {{type: vllm, base_url: '{BOX}/', models: {rows}}}\r\n", "utf-8")
    assert ask(sdk(settings={"config": path}, base_url=BOX), "qwen").model == "box/big"
    assert (fake.last.model, fake.last.level) == ("big", "xhigh")


def test_a_config_in_the_working_folder_is_not_picked_up(fake, sdk, tmp_path, monkeypatch):
    (tmp_path / "ponder.yaml").write_text("effort: low")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PONDER_CONFIG", "ponder.yaml")
    assert str(ask(sdk(settings={"effort": None}), "gpt-5.5")) == "native"


def test_a_fallback_stays_on_the_provider_that_has_the_key(fake, sdk):
    agents = {"coder": {"model": "openai/gpt-5.5", "fallback": ["anthropic/claude-opus-4-6", "openai/gpt-5.4"]}}
    fake.play(DOWN)
    assert ask(sdk(settings={"config": {"agents": agents}}), "coder").model == "openai/gpt-5.4"
    assert [seen.provider for seen in fake.requests] == ["api.openai.com"] * 2


@pytest.mark.parametrize(
    ("settings", "fields", "told"),
    [
        ({"strict": True}, {}, "does not take the effort 'max'. It accepts: off, low"),
        ({}, {"reasoning_effort": "hihg"}, "'hihg' is not an effort. Did you mean 'high'"),
        ({}, {"extra_headers": {"ponder-budget": "lots"}}, "ponder-budget: 'lots' is not a budget"),
        ({"config": {"agents": {"gpt-5.5": {"model": "xai/grok-4"}}}}, {}, "xai/grok-4 is not on openai"),
    ],
)
def test_a_call_that_ponder_refuses_is_a_400_and_is_not_sent(fake, sdk, settings, fields, told):
    with pytest.raises(openai.BadRequestError, match=told):
        ask(sdk(settings=settings, max_retries=2), "gpt-5.5", **fields)
    assert not fake.requests


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("cloud", ["bedrock", "vertex"])
def test_a_cloud_s_own_route_is_refused_rather_than_sent_without_its_effort(fake, cloud, stream):
    options = {"http_client": ponder.http_client("high", transport=Detour(fake), trust_env=False)}
    if cloud == "bedrock":
        client = anthropic.AnthropicBedrock(aws_region="us-east-1", api_key=CLIENT_KEY, **options)
    else:
        client = anthropic.AnthropicVertex(region="global", project_id="acme", access_token=CLIENT_KEY, **options)
    with pytest.raises(anthropic.BadRequestError, match=r"ponder\.plan"):
        client.messages.create(**plain_request("messages", "claude-opus-4-6"), stream=stream)
    assert not fake.lookups


def test_a_background_response_comes_back_queued(fake, sdk):
    fake.play(Raw({"id": "resp_1", "object": "response", "status": "queued", "output": [], "usage": None}))
    reply = sdk().responses.create(model="gpt-5.5", input="Hello", background=True)
    assert (reply.id, reply.status, fake.last.at("reasoning.effort")) == ("resp_1", "queued", "xhigh")


@pytest.mark.parametrize("make", [ponder.http_client, ponder.async_http_client])
@pytest.mark.parametrize(
    ("settings", "told"),
    [
        ({"effort": "hihg"}, "effort: 'hihg' is not an effort. Did you mean 'high'"),
        ({"budget": -1}, "budget: -1 is not a budget"),
        ({"ceiling": "auto"}, "ceiling: 'auto' is not a level"),
        ({"provider": "vlm"}, "Did you mean 'vllm'"),
        ({"provider": "claude-cli"}, "is an engine"),
        ({"config": "missing.yaml"}, "missing.yaml: cannot read"),
        ({"config": {"efort": "low"}}, "efort: unknown key. Did you mean 'effort'"),
        ({"config": 7}, "config: 7 is not a config"),
        ({"on_receipt": []}, "on_receipt: .* is not a function"),
    ],
)
def test_a_bad_setting_is_named_when_the_client_is_made(make, settings, told):
    with pytest.raises(ponder.PonderError, match=told):
        make(**settings)


def test_a_strict_refusal_has_a_receipt(sdk):
    observed = []
    with pytest.raises(openai.BadRequestError) as refused:
        ask(sdk(settings={"strict": True, "on_receipt": observed.append}), "gpt-5.5")
    assert [ponder.receipt(refused.value)] == observed
    assert (observed[0].requested, observed[0].outcome) == ("max", "error")
