"""Across dialects, a field is mapped, dropped with a note, or refused where the meaning would change."""

import base64
import json

import pytest

from tests.support.clients import API_ERRORS, CLOCK, PATHS, WEATHER, plain_request
from tests.support.fakes import Call, Reply
from tests.support.models import every_client, every_upstream, known, streamed_and_not

PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n\xfb\xff").decode()
PDF = base64.b64encode(b"%PDF-1.7").decode()
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"], "additionalProperties": False}
MARK = {"cache_control": {"type": "ephemeral"}}


@every_upstream
@every_client
def test_text_images_tools_the_cap_and_a_schema_arrive(fake, converse, client, upstream):
    talk = converse(client, known(upstream), system="Be brief.", tools=[WEATHER, CLOCK])
    talk.say([talk.form.text("What is this?"), talk.form.image(PNG)], cap=777, schema=SCHEMA)
    seen = fake.last
    assert (seen.text("system"), seen.text("user")) == ("Be brief.", "What is this?")
    assert [piece.value for piece in seen.of("image")] == [PNG]
    assert seen.tools == {"weather": WEATHER.schema, "clock": CLOCK.schema}
    assert (seen.cap, seen.schema) == (777, SCHEMA)


@every_upstream
@every_client
def test_a_document_arrives_or_is_refused(fake, converse, client, upstream):
    talk = converse(client, known(upstream))
    content = [talk.form.text("Sum these up."), talk.form.document(PDF), talk.form.document(PDF)]
    if upstream == "ollama":
        with pytest.raises(API_ERRORS, match="Ollama cannot read the attachment"):
            talk.say(content)
        assert not fake.requests
    else:
        talk.say(content)
        assert [piece.value for piece in fake.last.of("document")] == [PDF, PDF]


@every_upstream
@pytest.mark.parametrize("client", ["responses", "messages"])
def test_an_image_in_a_tool_result_arrives(fake, converse, client, upstream):
    fake.play(Reply(calls=[Call("clock")]))
    talk = converse(client, known(upstream), tools=[CLOCK])
    talk.say()
    talk.give([talk.form.text("A dial."), talk.form.image(PNG)])
    assert [piece.value for piece in fake.last.of("image")] == [PNG]
    assert [piece.value for piece in fake.last.of("result")] == ["A dial."]


@every_upstream
@pytest.mark.parametrize("client", ["chat", "messages"])
def test_stop_strings_arrive_or_are_noted(fake, converse, client, upstream):
    answer = converse(client, known(upstream)).say(stops=["END"], effort="off")
    assert fake.last.stops == ["END"] or (upstream == "responses" and "stop was dropped" in answer.notes)


@every_upstream
def test_cache_marks_arrive_or_are_noted(fake, converse, upstream):
    answer = converse("messages", known(upstream)).say([{"type": "text", "text": "A long text.", **MARK}])
    arrived = b"cache_control" in fake.last.raw or b"cachePoint" in fake.last.raw
    assert arrived == (upstream in ("messages", "converse")) == ("cache marks were dropped" not in answer.notes)


@every_upstream
@every_client
def test_an_unknown_field_is_passed_on_in_the_same_dialect_and_noted_across(fake, converse, client, upstream):
    fake.rules(any_field=True)
    answer = converse(client, f"{upstream}/lenient").say(body={"next_year_s_field": 1})
    assert ("next_year_s_field" in fake.last.body) == (client == upstream) == ("next_year_s_field" not in answer.notes)


@pytest.mark.parametrize(
    ("client", "body", "named"),
    [
        ("chat", {"n": 2}, "n: "),
        ("responses", {"previous_response_id": "resp_1"}, "previous_response_id"),
        ("messages", {"container": "container_1"}, "container"),
    ],
)
@streamed_and_not
def test_what_would_change_its_meaning_is_refused_before_any_call(fake, converse, client, body, named, stream):
    with pytest.raises(API_ERRORS, match=named) as refusal:
        converse(client, known("gemini"), stream=stream).say(body=body)
    assert refusal.value.status_code == 400
    assert not fake.requests


@every_upstream
@streamed_and_not
def test_codex_s_custom_and_namespaced_tools_make_the_round_trip(fake, converse, upstream, stream):
    patch = {"type": "custom", "name": "apply_patch", "description": "Edits files."}
    spawn = {"type": "function", "name": "spawn", "parameters": CLOCK.schema}
    tools = [patch, {"type": "namespace", "name": "agents", "description": "", "tools": [spawn]}]

    def call_both(seen):
        names = list(seen.tools)
        return Reply(thinking="Both.", calls=[Call(names[0], {"input": '*** Begin "Patch"\n'}), Call(names[1])])

    fake.play(call_both)
    talk = converse("responses", known(upstream), stream=stream, body={"tools": tools})
    talk.history.append({"role": "developer", "content": "You are Codex."})
    custom, function = talk.say().calls
    assert (custom.name, custom.arguments, function.name) == ("apply_patch", '*** Begin "Patch"\n', "spawn")
    assert upstream == "responses" or talk.history[-1]["namespace"] == "agents"

    talk.history += [
        {"type": "custom_tool_call_output", "call_id": custom.id, "output": "done"},
        {"type": "function_call_output", "call_id": function.id, "output": "spawned"},
    ]
    talk.send()
    assert [piece.name for piece in fake.last.of("call")] == list(fake.last.tools)
    assert fake.last.text("system") == "You are Codex."


@pytest.mark.parametrize("upstream", ["chat", "responses", "gemini", "converse", "ollama"])
def test_claude_code_s_system_entries_set_the_level_and_keep_their_text(fake, converse, upstream):
    talk = converse("messages", known(upstream), effort="max")
    talk.history += [
        {"role": "user", "content": "Hello"},
        {"role": "system", "content": "The folder is /tmp.", "output_config": {"effort": "low"}},
    ]
    assert talk.send().receipt["requested"] == "low"
    assert "The folder is /tmp." in fake.last.text()


@every_upstream
@every_client
def test_half_an_emoji_does_not_fail_a_call(fake, gateway, client, upstream):
    body = json.dumps(plain_request(client, known(upstream))).replace("Hello", r"cut \ud83d")
    assert (
        gateway.http.post(PATHS[client], content=body, headers={"content-type": "application/json"}).status_code == 200
    )
    assert fake.last.text("user").startswith("cut ")
