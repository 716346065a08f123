"""Making, listing, renaming, exporting and deleting sessions, and their titles."""

import pytest

from tests.sessions.setting import config_for
from tests.support.fakes import Gate, Raw, Reply
from tests.support.models import wait_until
from tests.support.sessions import Chat, ok, refusal


def effort_of(chat):
    return chat.read()["state"]["routing"]["effort"]


@pytest.fixture
def titling(start_gateway, fake):
    return start_gateway(config_for(fake, titles=True))


def test_sessions_are_listed_latest_first_in_pages(gateway, new_chat):
    first, second, unused = (new_chat() for _ in range(3))
    second.ask("One")
    first.ask("Two")

    def listed(**query):
        return ok(gateway.http.get("/api/sessions", params=query))

    assert [each["id"] for each in listed(limit=3)["sessions"]] == [first.id, second.id, unused.id]
    assert unused.id not in [each["id"] for each in listed(used="true")["sessions"]]
    page = listed(limit=1)
    assert page["more"] is True
    assert listed(limit=1, before=page["sessions"][0]["updated"])["sessions"][0]["id"] == second.id


def test_a_session_resumes_on_the_other_replica_and_is_read_in_pages(new_chat, replicas, fake):
    chat = new_chat(effort="high")
    chat.ask("One")
    other = chat.on(replicas[1])
    wait_until(lambda: effort_of(other) == "high")
    other.ask("Two")
    assert (fake.last.text(), fake.last.level) == ("One\nHello there.\nTwo", "high")
    assert [message["position"] for message in chat.read(limit=2, before=3)["messages"]] == [1, 2]


def test_a_deleted_session_leaves_nothing_to_the_next_of_its_name(gateway, new_chat):
    chat = new_chat(id="Früh & spät?", effort="high")
    chat.ask("Hello")
    assert "already" in refusal(gateway.http.post("/api/sessions", json={"id": chat.id, "effort": "low"}), 409)
    assert effort_of(chat) == "high"
    ok(chat.request("DELETE"))
    again = new_chat(id=chat.id)
    assert (again.read()["messages"], effort_of(again)) == ([], None)


@pytest.mark.parametrize(
    ("wish", "status", "words"),
    [
        ({"id": "a/b"}, 400, "not a session id"),
        ({"id": ""}, 400, "not a session id"),
        ({"id": ".."}, 400, "not a session id"),
        ({"title": " \n"}, 400, "1 to 200"),
        ({"agent": "codr"}, 400, "Did you mean 'coder'?"),
        ({"effort": "hihg"}, 400, "Did you mean 'high'?"),
        ({"model": "nowhere/at-all"}, 400, "nowhere"),
        ({"like": "nowhere"}, 404, "nowhere"),
    ],
    ids=str,
)
def test_a_bad_wish_makes_no_session(gateway, wish, status, words):
    before = ok(gateway.http.get("/api/sessions"))
    assert words in refusal(gateway.http.post("/api/sessions", json=wish), status)
    assert ok(gateway.http.get("/api/sessions")) == before


def test_an_export_has_the_thinking_before_the_answer_and_the_receipt(new_chat, fake):
    chat = new_chat(agent="coder")
    fake.play(Reply("No: 17 × 23.", thinking="Try seventeen."), Raw({"error": {"message": "No luck."}}, 402))
    reply = chat.ask("Is 391 prime?")
    chat.ask("And 397?")
    ok(chat.request("PATCH", json={"title": " Two\nprimes "}))
    text = chat.request("GET", "/export").text
    parts = ["# Two primes", "Is 391 prime?", "> Try seventeen.", "No: 17 × 23.", "high→xhigh (agent)"]
    places = [text.index(part) for part in (*parts, reply["receipt"]["id"], "And 397?", "No luck.")]
    assert places == sorted(places)
    assert ok(chat.request("GET", "/export?format=json"))["messages"] == chat.read()["messages"]
    assert "format" in refusal(chat.request("GET", "/export?format=pdf"))


def test_the_title_is_the_first_words_and_then_comes_from_one_call_that_sees_no_thinking(titling, fake):
    chat, gate = Chat.create(titling, effort="high"), Gate("headers")
    fake.play(Reply("No.", thinking="A secret."), Reply('**Title:** "A prime question".\nMore', "Musing.", gate=gate))
    chat.ask("Is 391 prime? " + "Really? " * 20)
    gate.reached.wait(30)
    assert chat.read()["title"] == "Is 391 prime? Really? Really? Really? Really? Really?…"
    assert fake.last.level == "low" and b"secret" not in fake.last.raw
    gate.open()
    wait_until(lambda: chat.read()["title"] == "A prime question")
    chat.ask("And 397?")
    titling.stop()
    assert [receipt.purpose for receipt in titling.receipts] == [None, "title", None]


@pytest.mark.parametrize(
    ("reply", "title"),
    [
        (Reply("Musing.</think>Primes"), "Primes"),
        (Reply("<think>Musing.</think>\n\nPrimes"), "Primes"),
        (Reply("Musing that never", stop="length"), "Is 391 prime?"),
        (Reply(thinking="Musing."), "Is 391 prime?"),
        (Raw({"error": {"message": "No luck."}}, 402), "Is 391 prime?"),
    ],
    ids=["stray closer", "inline", "cut", "only thinking", "failure"],
)
def test_thinking_never_becomes_a_title(titling, fake, reply, title):
    chat = Chat.create(titling)
    fake.play(Reply("No."), reply)
    chat.ask("Is 391 prime?")
    wait_until(lambda: len(titling.receipts) == 2)
    wait_until(lambda: chat.read()["title"] == title)
    titling.restart()
    assert chat.read()["title"] == title


def test_a_title_that_you_set_stays_though_the_models_was_on_its_way(titling, fake):
    chat = Chat.create(titling)
    fake.play(Reply("No."), Reply("The model's", gate=(gate := Gate("headers"))))
    chat.ask("Is 391 prime?")
    gate.reached.wait(30)
    ok(chat.request("PATCH", json={"title": "Mine"}))
    gate.open()
    wait_until(lambda: len(titling.receipts) == 2)
    titling.restart()
    assert chat.read()["title"] == "Mine"


@pytest.mark.parametrize(
    ("setting", "level"),
    [
        ({"new_session_effort": "high"}, "high"),
        ({"defaultThinking": "off"}, "low"),
        ({"defaultThinking": "full"}, "high"),
    ],
    ids=str,
)
def test_new_session_effort_is_for_new_sessions_only(start_gateway, fake, setting, level):
    gateway = start_gateway(config_for(fake))
    old = Chat.create(gateway)
    gateway.configure(config_for(fake, **setting))
    gateway.restart()
    assert effort_of(old) is None
    assert Chat.create(gateway).ask("Hello")["badge"] == f"{level} (session)"
    assert effort_of(Chat.create(gateway, effort="medium")) == "medium"
    assert effort_of(Chat.create(gateway, effort="inherit")) is None
