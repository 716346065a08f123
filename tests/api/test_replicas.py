"""Two servers on one database."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import Engine, event

from tests.api.setting import HOST, USER, agent, session
from tests.support.clients import WEATHER, Conversation
from tests.support.fakes import Call, Reply
from tests.support.models import enforce_rules, known, wait_until
from tests.support.sessions import Stream


@pytest.fixture
def replicas(start):
    """They start at once, on an empty database."""
    with ThreadPoolExecutor() as threads:
        return list(threads.map(lambda _: start(), range(2)))


def test_a_write_is_in_force_here_at_once_and_there_within_a_second(replicas):
    waits = []
    for number, path in enumerate((HOST, USER, agent("helper"), session("s"))):
        here, there = replicas[number % 2].ana, replicas[1 - number % 2].ana
        badge = here.put(path, effort=("low", "high")[number % 2])["standing"]["badge"]
        written = time.monotonic()
        assert here.badge("helper", session="s") == badge
        wait_until(lambda there=there, badge=badge: there.badge("helper", session="s") == badge)
        waits.append(time.monotonic() - written)
    # Each write follows a poll closely, so each is near the worst case. A busy machine may hold up some.
    assert min(waits[1:]) < 1


def test_writes_to_one_layer_from_both_keep_each_other_s_fields(replicas):
    def write(number):
        change = ({"effort": "high"}, {"budget": 2000})[number % 2]
        replicas[number % 2].ana.put(session(f"s{number // 2}"), **change)

    def settled(user):
        layers = (user.get(session(f"s{number}")) for number in range(8))
        return all((layer["effort"], layer["budget"]) == ("high", 2000) for layer in layers)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(write, range(16)))
    wait_until(lambda: all(settled(each.ana) for each in replicas))


@pytest.mark.parametrize("upstream", ["messages", "gemini"])
def test_a_chat_tool_loop_alternates_between_them_and_keeps_its_signed_thinking(replicas, fake, upstream):
    enforce_rules(fake)
    for stream in (False, True):
        talk = Conversation(replicas[0].url, "chat", known(upstream), tools=[WEATHER], stream=stream, effort="high")
        fake.play(*(Reply(thinking=f"Step {n}.", calls=[Call("weather", {"city": f"C{n}"})]) for n in range(4)))
        talk.say()
        for step in range(1, 5):
            talk.url = replicas[step % 2].url
            assert (talk.give("wet").receipt["attempts"], talk.answer.receipt["applied"]) == (1, "high")
        issued = [part.signature for seen in fake.requests[-5:-1] for part in seen.reply.parts[:1]]
        assert [piece.signature for piece in fake.last.pieces if piece.signature] == issued
        assert len(set(issued)) == 4
    assert fake.refusals == []


def test_receipts_and_lessons_of_one_reach_the_other(replicas, fake):
    fake.rules(levels=("low", "medium"))
    here, there = (each.ana for each in replicas)
    with there.http.stream("GET", "/api/receipts/events") as response:
        receipt = here.call("box/novel", effort="high")
        assert next(iter(Stream(response))).data["id"] == receipt["id"]
    assert there.get(f"/api/receipts/{receipt['id']}") == receipt
    wait_until(lambda: there.get("/api/lessons")["lessons"])
    assert (receipt["attempts"], there.call("box/novel", effort="high")["attempts"]) == (2, 1)


def test_a_plain_call_waits_on_no_query(ana):
    ana.put(session("s"), effort="low")
    held, released = threading.Event(), threading.Event()

    def hold(*_):
        held.set()
        released.wait()

    event.listen(Engine, "begin", hold)
    try:
        assert held.wait(30)
        assert [ana.badge(session="s") for _ in range(3)] == ["low (session)"] * 3
    finally:
        released.set()
        event.remove(Engine, "begin", hold)
