"""The `thinking` resource: a session's layer in somora's shape."""

from tests.api.setting import HOST, USER, agent, session
from tests.support.sessions import Chat, refusal


def thinking(agent, session="main"):
    return f"/agents/{agent}/sessions/{session}/thinking"


def test_an_override_is_set_read_and_cleared(ana):
    overridden = {
        "agent": "coder",
        "session": "main",
        "effective": "high",
        "override": "high",
        "personaDefault": "medium",
        "source": "session-override",
        "modelSupportsReasoning": True,
        "wire": "xhigh",
    }
    cleared = overridden | {"effective": "medium", "override": None, "source": "persona-default", "wire": None}
    assert ana.get(thinking("coder")) == cleared
    assert ana.get("/api/sessions")["sessions"] == []
    assert ana.put(thinking("coder"), level="high") == ana.get(thinking("coder")) == overridden
    assert ana.delete(thinking("coder")) == ana.get(thinking("coder")) == cleared


def test_the_first_write_makes_the_session_and_its_turns_obey(ana, fake):
    ana.put(thinking("coder"), level="high")
    chat = Chat(ana, "main")
    assert chat.read()["agent"] == "coder"
    assert chat.turn("Why?").one("agent end")["thinking"].items() >= {"level": "high", "wire": "xhigh"}.items()
    assert fake.last.level == "xhigh"
    ana.put(session("main"), effort="low", model="box/narrow")
    assert ana.get(thinking("coder"))["override"] == "low"
    ana.delete(thinking("coder"))
    assert ana.get(session("main"))["model"] == "box/narrow"


def test_a_layer_below_the_agent_reads_as_the_engine_s_default(ana):
    for path, effort in ((None, "auto"), (HOST, "low"), (USER, "high")):
        if path:
            ana.put(path, effort=effort)
        found = ana.get(thinking("helper"))
        assert (found["effective"], found["source"], found["personaDefault"]) == (effort, "engine-default", None)


def test_wire_is_off_for_an_omitted_field_and_a_model_without_control_is_told(ana):
    ana.put(agent("helper"), model="box/omitting")
    assert ana.put(thinking("helper"), level="high")["wire"] == "off"
    ana.put(agent("helper"), model="box/plain")
    found = ana.get(thinking("helper"))
    assert (found["effective"], found["modelSupportsReasoning"], found["wire"]) == ("high", False, None)


def test_each_agent_has_session_names_of_its_own(ana):
    ana.put(thinking("coder"), level="high")
    assert ana.get(thinking("helper"))["override"] is None
    ana.put(thinking("helper"), level="low")
    assert [ana.get(thinking(name))["override"] for name in ("coder", "helper")] == ["high", "low"]
    assert {each["id"] for each in ana.get("/api/sessions")["sessions"]} == {"main", "helper:main"}


def test_it_steers_a_gateway_conversation_too(ana):
    ana.call("coder", session="work")
    ana.put(thinking("coder", "work"), level="low")
    assert ana.badge("coder", session="work") == "low (session)"


def test_a_refused_write_makes_no_session(ana):
    assert "Did you mean 'high'" in refusal(ana.http.put(thinking("coder"), json={"level": "hgih"}))
    assert "level" in refusal(ana.http.put(thinking("coder"), json={}))
    assert "level" in refusal(ana.http.put(thinking("coder"), json={"effort": "high"}))
    assert "not an agent" in refusal(ana.http.put(thinking("nobody"), json={"level": "high"}), 404)
    assert ana.get("/api/sessions")["sessions"] == []


def test_a_name_with_no_room_for_the_agent_s_is_refused_and_changes_nothing(ana):
    name = "x" * 200
    ana.put(thinking("coder", name), level="high")
    assert "200" in refusal(ana.http.put(thinking("helper", name), json={"level": "low"}))
    assert ana.get(thinking("coder", name))["override"] == "high"
