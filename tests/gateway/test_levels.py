"""A level reaches every provider from every client, and what it requires of the request is seen to."""

import pytest

from tests.support.clients import WEATHER
from tests.support.fakes import Call, Reply, Usage
from tests.support.models import every_client, every_pair, every_upstream, known, streamed_and_not, unknown

GEMINI = "generationConfig.thinkingConfig."
BEDROCK = "additionalModelRequestFields."

# What is asked, what is applied, and the fields that carry it.
ON_THE_WIRE = {
    "chat": [
        ("off", "off", {"thinking.type": "disabled"}),
        ("medium", "low", {"thinking.type": "enabled", "reasoning_effort": "low"}),
        ("max", "max", {"thinking.type": "enabled", "reasoning_effort": "max"}),
    ],
    "responses": [
        ("off", "off", {"reasoning.effort": "none"}),
        ("low", "low", {"reasoning.effort": "low"}),
        ("max", "xhigh", {"reasoning.effort": "xhigh"}),
    ],
    "messages": [
        ("off", "off", {"thinking.type": "disabled"}),
        ("low", "low", {"thinking.type": "adaptive", "output_config.effort": "low"}),
        ("xhigh", "high", {"thinking.type": "adaptive", "output_config.effort": "high"}),
    ],
    "gemini": [
        ("off", "low", {f"{GEMINI}thinkingLevel": "LOW"}),
        ("medium", "low", {f"{GEMINI}thinkingLevel": "LOW"}),
        ("max", "high", {f"{GEMINI}thinkingLevel": "HIGH"}),
    ],
    "converse": [
        ("off", "off", {f"{BEDROCK}thinking.type": "disabled"}),
        ("medium", "medium", {f"{BEDROCK}thinking.type": "enabled", f"{BEDROCK}thinking.budget_tokens": 4096}),
        ("max", "max", {f"{BEDROCK}thinking.type": "enabled", f"{BEDROCK}thinking.budget_tokens": 32000}),
    ],
    "ollama": [
        ("off", "off", {"think": False}),
        ("high", "medium", {"think": "medium"}),
        ("max", "xhigh", {"think": "xhigh"}),
    ],
}


def effort_of(seen):
    return seen.thinks, seen.level, seen.budget


@every_pair
def test_the_dialect_s_own_field_is_clamped_and_sent_in_the_provider_s_form(fake, converse, client, upstream, stream):
    talk = converse(client, known(upstream), stream=stream)
    for asked, applied, fields in ON_THE_WIRE[upstream]:
        answer = talk.say(effort=asked)
        for receipt in (answer.receipt, answer.header):
            assert (receipt["requested"], receipt["applied"], receipt["sent"]) == (asked, applied, fields)
            assert (receipt["source"], receipt["status"], receipt["attempts"]) == ("message", "active", 1)
        assert asked == applied or answer.codes, "a change of level needs a note"


@every_upstream
@every_client
def test_the_header_outranks_the_suffix_which_outranks_the_field(fake, converse, client, upstream):
    (off, *_), (lower, *_), (higher, *_) = ON_THE_WIRE[upstream]
    talk = converse(client, f"{known(upstream)}@{higher}", effort=off)
    assert talk.say().receipt["sent"] == ON_THE_WIRE[upstream][2][2]
    assert talk.say(level=lower).receipt["sent"] == ON_THE_WIRE[upstream][1][2]


@every_upstream
@every_client
def test_with_no_level_at_any_layer_no_switch_is_sent(fake, converse, client, upstream):
    receipt = converse(client, known(upstream)).say().receipt
    assert effort_of(fake.last) == (None, None, None)
    assert (receipt["status"], receipt["requested"], receipt["applied"], receipt["sent"]) == ("native", None, None, {})


@every_upstream
@every_client
def test_a_model_in_no_catalog_gets_the_usual_field_and_the_receipt_says_unverified(fake, converse, client, upstream):
    talk = converse(client, unknown(upstream))
    assert talk.say(effort="low").receipt["status"] == "unverified"
    assert fake.last.level.lower() == "low"
    assert talk.say(level="auto").receipt["applied"] is None
    assert effort_of(fake.last) == (None, None, None)


@pytest.mark.parametrize(
    "model", ["responses/gpt-4.1", "messages/claude-3-5-haiku-20241022", "gemini/gemini-2.0-flash"]
)
@every_client
def test_a_model_that_cannot_think_gets_no_thinking_field(fake, converse, client, model):
    receipt = converse(client, model).say(effort="high").receipt
    assert effort_of(fake.last) == (None, None, None)
    assert (receipt["badge"], receipt["applied"]) == ("high (dormant)", None)


@pytest.mark.parametrize("upstream", ["chat", "responses", "gemini", "ollama"])
def test_a_client_s_budget_becomes_a_level_where_only_levels_are_taken(fake, converse, upstream):
    talk = converse("messages", known(upstream))
    small = talk.say(body={"thinking": {"type": "enabled", "budget_tokens": 1024}}).receipt
    large = talk.say(body={"thinking": {"type": "enabled", "budget_tokens": 31_999}}).receipt
    assert all(seen.thinks for seen in fake.requests)
    assert small["sent"] != large["sent"]
    assert not fake.refusals


@every_client
def test_a_switch_is_sent_beside_the_level_where_the_level_alone_would_not_think(fake, converse, own_gateway, client):
    gateway = own_gateway(providers={"local": fake.provider("chat", "local", type="llamacpp")})
    sent = converse(client, "local/qwen3.8", via=gateway).say(effort="low").receipt["sent"]
    assert sent == {"reasoning_effort": "low", "chat_template_kwargs.enable_thinking": True}


@every_pair
def test_thinking_that_comes_back_although_off_was_sent_is_reported(fake, converse, client, upstream, stream):
    fake.play(Reply("Four.", "I think all the same.", usage=Usage(thinking=7)))
    answer = converse(client, unknown(upstream), stream=stream).say(effort="off")
    if answer.receipt["applied"] == "off":
        assert "thought_anyway" in answer.codes
    else:
        assert upstream in ("chat", "responses", "converse"), "only these have no usual switch"


@every_pair
def test_a_forced_call_is_kept_and_thinking_gives_way_where_it_must(fake, converse, client, upstream, stream):
    fake.play(Reply(calls=[Call("weather", {"city": "Oslo"})]))
    answer = converse(client, known(upstream), stream=stream, tools=[WEATHER]).say(effort="max", force="weather")
    assert answer.receipt["attempts"] == 1
    if upstream == "ollama":
        assert "tool_choice was dropped" in answer.notes
    else:
        assert fake.last.forced == "weather"
    gives_way = upstream in ("chat", "converse")
    assert (answer.receipt["applied"] == "off") == gives_way
    assert not gives_way or "forced" in answer.notes


@every_upstream
@every_client
def test_sampling_is_removed_only_where_thinking_requires_it(fake, converse, client, upstream):
    talk = converse(client, known(upstream), body={"temperature": 0.25}, headers={"anthropic-version": "2023-06-01"})
    answer = talk.say(effort="high")
    refused = upstream in ("responses", "messages", "converse")
    assert (b'"temperature":0.25' not in fake.last.raw) == ("temperature" in answer.notes) == refused
    talk.say(effort="off")
    assert b'"temperature":0.25' in fake.last.raw
    assert not fake.refusals


@pytest.mark.parametrize("model", [known("converse"), "messages/claude-sonnet-4-5"])
@every_client
@streamed_and_not
def test_a_budget_fits_under_the_client_s_cap_which_is_never_raised(fake, converse, client, model, stream):
    talk = converse(client, model, stream=stream, effort="high")
    talk.say(cap=2000)
    assert fake.last.cap == 2000
    assert 1024 <= fake.last.budget < 2000
    answer = talk.say(cap=500)
    assert (fake.last.cap, fake.last.budget, answer.receipt["applied"]) == (500, None, "off")
    assert not fake.refusals


@every_client
@streamed_and_not
def test_tools_and_a_level_go_to_responses_where_chat_refuses_the_pair(fake, converse, openai, client, stream):
    fake.rules(refuses_tools=True, thinks_unset=True)
    talk = converse(client, "openai/gpt-5.6-sol", via=openai, stream=stream, tools=[WEATHER])
    talk.say(effort="high")
    talk.say()
    assert [seen.dialect for seen in fake.requests] == ["responses", "responses"]


def test_a_chat_client_stays_on_chat_where_the_model_allows(fake, converse, openai):
    converse("chat", "openai/gpt-5.5", via=openai).say(effort="high", body={"max_tokens": 900})
    assert (fake.last.dialect, fake.last.body["max_completion_tokens"]) == ("chat", 900)


@pytest.fixture(scope="module")
def openai(fake_server, module_gateway):
    return module_gateway(providers={"openai": fake_server.provider("chat", "openai", type="openai")})


def test_off_removes_the_context_edit_that_needs_thinking(fake, converse):
    edits = [{"type": "clear_thinking_20251015", "keep": "all"}, {"type": "clear_tool_uses_20250919"}]
    body = {"context_management": {"edits": edits}, "thinking": {"type": "adaptive", "display": "omitted"}}
    answer = converse("messages", known("messages")).say(level="off", body=body)
    assert fake.last.body["context_management"] == {"edits": edits[1:]}
    assert fake.last.body["thinking"] == {"type": "disabled"}
    assert answer.receipt["attempts"] == 1
