import asyncio
import time
from types import SimpleNamespace

import aiohttp
import pytest
from aiohttp import web
from msgspec.structs import replace

from ponder.core.profile import Profile
from ponder.core.target import Provider, Target
from ponder.upstream import discovery as module
from ponder.upstream.credentials import Credentials
from ponder.upstream.discovery import Discovery
from tests.support.fakes import ENVIRON, KEY, Raw
from tests.support.waiting import until

LONG = 30


@pytest.fixture
async def rig(monkeypatch):
    rig = SimpleNamespace(answers=[], skipped=0)
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + rig.skipped))
    router = SimpleNamespace(inform=lambda question, answer: rig.answers.append(answer))
    async with aiohttp.ClientSession() as http:
        rig.discovery = Discovery(http, Credentials(ENVIRON, print), router)
        yield rig
        await rig.discovery.close()


@pytest.fixture
async def held():
    """A server that answers once `release` is set."""
    held = SimpleNamespace(release=asyncio.Event(), asked=0)

    async def answer(request):
        held.asked += 1
        await held.release.wait()
        return web.json_response({"late": True})

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", answer)
    runner = web.AppRunner(app, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    held.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    yield held
    await runner.cleanup()


def target(server, how="ollama", model="m", **settings):
    settings = {"key_optional": True, "discovery": how} | settings
    return Target(Provider(name="box", type=how, base_url=f"{server.url}/box", **settings), model, "chat", Profile())


async def test_a_question_is_asked_once_with_the_providers_headers(rig, fake):
    fake.serve("/v1/models/a/b c", {"id": "a"})
    hosted = target(fake, "anthropic", "a/b c", auth="anthropic", key_env=("FAKE_KEY",), headers={"X-Team": "7"})
    assert not rig.discovery.settled(hosted)
    assert await asyncio.gather(*(rig.discovery.learn(hosted, LONG) for _ in range(5))) == [True] * 5
    assert rig.discovery.settled(hosted) and not await rig.discovery.learn(hosted, LONG)
    [seen] = fake.lookups
    assert seen.path == "/v1/models/a%2Fb%20c" and rig.answers == [{"id": "a"}]
    assert [seen.headers[name] for name in ("x-api-key", "anthropic-version", "x-team")] == [KEY, "2023-06-01", "7"]


async def test_a_provider_that_cannot_be_asked_is_settled(rig, fake):
    silent = target(fake, discovery=None)
    assert rig.discovery.settled(silent) and not await rig.discovery.learn(silent, LONG)


async def test_an_old_answer_is_renewed_without_a_wait(rig, fake):
    fake.serve("/api/show", lambda seen: {"asked": len(fake.lookups), "about": seen.raw.decode()})
    await rig.discovery.learn(target(fake), LONG)
    rig.skipped = 61
    assert not rig.discovery.settled(target(fake)) and not await rig.discovery.learn(target(fake), LONG)
    await until(lambda: len(rig.answers) == 2)
    assert rig.answers[1] == {"asked": 2, "about": '{"model":"m"}'}


@pytest.mark.parametrize(
    "bad",
    [
        Raw({"error": "down"}, 500),
        Raw("<html>"),
        Raw("[]"),
        Raw(b'{"a": "\xff"}'),
        Raw('{"a":' + "[" * 100_000),
        Raw([b'{"a": "', *[b"x" * 2**20] * 17, b'"}']),
        Raw(status=307, headers={"location": "/elsewhere/api/show"}),
    ],
)
async def test_a_bad_answer_is_ignored_and_asked_for_again_soon(rig, fake, bad):
    fake.serve("/api/show", bad)
    await rig.discovery.learn(target(fake), LONG)
    assert rig.discovery.settled(target(fake)) and not rig.answers and len(fake.lookups) == 1
    fake.serve("/api/show", {"good": True})
    rig.skipped = 16
    assert not await rig.discovery.learn(target(fake), LONG)
    await until(lambda: rig.answers)


async def test_a_missing_key_fails_nothing(rig, fake):
    keyless = target(fake, key_optional=False)
    await rig.discovery.learn(keyless, LONG)
    assert rig.discovery.settled(keyless) and not fake.lookups


async def test_a_slow_server_delays_only_the_first_calls_and_its_answer_still_counts(rig, held):
    assert await rig.discovery.learn(target(held), 0.05)
    assert not await rig.discovery.learn(target(held), 0.05)
    held.release.set()
    await until(lambda: rig.answers)
    assert held.asked == 1


async def test_a_server_that_never_answers_is_given_up(rig, held, monkeypatch):
    monkeypatch.setattr(module, "TIMEOUT_SECONDS", 0.05)
    await rig.discovery.learn(target(held), LONG)
    assert rig.discovery.settled(target(held)) and not rig.answers


async def test_a_local_servers_models_are_listed_and_kept_briefly(rig, fake):
    provider = target(fake).provider
    fake.serve("/api/tags", {"models": [{"name": "b:latest"}, {"name": "a:7b"}]})
    assert await rig.discovery.listed(provider, LONG) == ["a:7b", "b"]
    fake.serve("/api/tags", Raw(status=500))
    assert await rig.discovery.listed(provider, LONG) == ["a:7b", "b"]
    rig.skipped = 11
    assert await rig.discovery.listed(provider, LONG) == []
    assert await rig.discovery.listed(replace(provider, key_optional=False), LONG) == []
    assert len(fake.lookups) == 2
