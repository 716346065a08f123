"""The fakes are worth something only if the real SDKs read them, and they take and refuse what providers did."""

import json
import re
from urllib.parse import urlsplit

import httpx2
import pytest
from botocore.eventstream import EventStreamBuffer

from tests.support.clients import API_ERRORS, CLIENTS, WEATHER, Conversation
from tests.support.fakes import Call, Raw, Reply, Usage
from tests.support.shared import recorded_exchanges

ASKS = {"responses": {"reasoning": {"effort": "low", "summary": "auto"}, "include": ["reasoning.encrypted_content"]}}
LOOKUP = Reply("I will look.", "They want rain.", [Call("weather", {"city": "Oslo"})], Usage(100, 50, 30, 60))


def direct(fake, dialect, **options):
    return Conversation(f"{fake.url}/p", dialect, "m", tools=[WEATHER], body=ASKS.get(dialect, {}), **options)


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("dialect", CLIENTS)
def test_the_sdks_finish_a_tool_loop(fake, dialect, stream, asynchronous):
    fake.play(LOOKUP, Reply("Rain."))
    talk = direct(fake, dialect, stream=stream, asynchronous=asynchronous)
    first = talk.say()
    assert (first.text, first.thinking, first.calls) == (LOOKUP.text, LOOKUP.thinking, LOOKUP.calls)
    assert (first.usage, first.stop) == (LOOKUP.usage, "tools")
    assert talk.give("wet").text == "Rain."


@pytest.mark.parametrize(
    ("dialect", "spoil", "wording"),
    [
        ("messages", lambda talk: talk.history[1]["content"][0].update(thinking="x"), "Invalid `signature`"),
        ("messages", lambda talk: talk.history[1]["content"].reverse(), "cannot be modified"),
        ("messages", lambda talk: talk.history[1]["content"].pop(0), "must start with a thinking block"),
        ("messages", lambda talk: setattr(talk, "model", "other"), "Invalid `signature`"),
        ("messages", lambda talk: setattr(talk, "system", "New."), "bound to a different conversation"),
        ("responses", lambda talk: talk.history[1].pop("encrypted_content"), "not found"),
        ("responses", lambda talk: talk.history.pop(2), "without its required following item"),
        ("responses", lambda talk: talk.history.pop(1), "without its required 'reasoning' item"),
        ("responses", lambda talk: setattr(talk, "model", "other"), "could not be verified"),
        ("chat", lambda talk: None, "must be passed back"),
    ],
)
def test_spoiled_thinking_is_refused(fake, dialect, spoil, wording):
    fake.rules(past="demand", prefix_bound=True, thinks_unset=True)
    fake.play(LOOKUP)
    talk = direct(fake, dialect)
    talk.say()
    spoil(talk)
    with pytest.raises(API_ERRORS, match=re.escape(wording)):
        talk.give("wet")


def test_botocore_reads_the_binary_frames(fake):
    body = {"messages": [{"role": "user", "content": [{"text": "Hello"}]}]}
    frames = EventStreamBuffer()
    frames.add_data(httpx2.post(f"{fake.url}/p/model/m/converse-stream", json=body, verify=False).content)
    assert "".join(json.loads(frame.payload).get("delta", {}).get("text", "") for frame in frames) == "Hello there."


def _accepted(exchange):
    return exchange["status"] == 200 and not re.search(r"cohere|api\.x\.ai", exchange["url"])


@pytest.mark.parametrize("exchange", recorded_exchanges(_accepted))
def test_a_request_that_a_provider_took_fails_here_only_for_its_signatures(fake, exchange):
    fake.play(Raw())
    url = f"{fake.url}/p{urlsplit(exchange['url']).path}"
    httpx2.post(url, json=exchange["request"], headers={"anthropic-version": "2023-06-01"}, verify=False)
    # Together takes `tools: []` and DeepSeek its own item ids; the fake is as strict as OpenAI.
    assert re.search("^$|signature|encrypted content|'tools': empty array|begins with 'rs'", fake.last.refusal or "")
