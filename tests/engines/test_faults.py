"""A program that is missing, too old, not logged in, silent or broken gives an error with its name and the fix."""

import pytest

from ponder.core.errors import ConfigError, UpstreamError
from tests.engines.rigs import KINDS, on
from tests.engines.talk import Talk
from tests.support.fakes import Raw, Reply
from tests.support.waiting import until

LOG_IN = {"claude": "claude auth login", "codex": "codex login", "acp": "Log in with the program itself"}


async def failure(talk, text="alpha"):
    with pytest.raises(UpstreamError) as raised:
        await talk.say(text, "high")
    error = raised.value
    assert (error.code, error.receipt.outcome, error.receipt.error) == ("engine_failed", "error", str(error))
    assert str(error).startswith("The engine engine (") and "\x1b" not in str(error)
    return str(error)


@on(*KINDS)
async def test_a_missing_program(rig, start):
    rig.provider["command"] = ["no-such-program"]
    message = await failure(Talk(await start()))
    assert "(no-such-program) is not installed" in message and "providers.engine.command" in message


@on("codex")
@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ({"type": "acp"}, "add `command`"),
        ({"type": "claude-cli", "api_key_env": "KEY"}, "other.api_key_env means nothing to the type claude-cli"),
        ({"type": "anthropic", "command": ["claude"]}, "other.command means nothing to the type anthropic"),
    ],
)
async def test_a_config_that_mixes_up_engines_and_http_providers(rig, start, entry, said):
    with pytest.raises(ConfigError, match=said):
        await start(providers={"other": entry})


@on("codex")
async def test_a_file_that_is_no_program(rig, start, tmp_path):
    (path := tmp_path / "codex").write_bytes(b"\x00\x01")
    path.chmod(0o755)
    rig.provider["command"] = [str(path)]
    assert "could not be started" in await failure(Talk(await start()))


@on(*KINDS)
async def test_a_program_that_is_too_old_works_as_soon_as_it_is_updated(rig, start):
    talk = Talk(await start({"QUIRK": "too old"}))
    assert "Update it" in await failure(talk)
    del talk.runtime.environ["QUIRK"]
    assert (await talk.say("beta")).message.text == "Hello."


@on(*KINDS, "real-claude", "real-codex")
async def test_a_program_that_is_not_logged_in(rig, start):
    rig.log_out()
    message = await failure(Talk(await start()))
    assert "is not logged in" in message and LOG_IN[rig.kind] in message


@on(*KINDS)
async def test_a_program_that_is_silent_at_the_start(rig, start):
    rig.quirk("silent")
    message = await failure(Talk(await start(engines={"start_seconds": 2})))
    assert "was silent for 2 seconds" in message and "engines.start_seconds" in message
    assert message.endswith("standard error:\nwaiting for a browser")


@on("claude", "acp")
async def test_a_program_that_talks_and_never_answers(rig, start):
    rig.quirk("chatty")
    assert "and no answer to" in await failure(Talk(await start(engines={"start_seconds": 2})))


@on(*KINDS)
async def test_another_program_altogether(rig, start):
    rig.quirk("garbage")
    message = await failure(Talk(await start()))
    assert "is not Claude Code" in message or ("wizard" in message and "providers.engine.type" in message)


@on(*KINDS)
@pytest.mark.parametrize(
    ("word", "said"),
    [
        ("crash", "exited with 3 before it had answered"),
        ("garbage", "printed what is not its protocol: 'Segmentation fault?'"),
        ("misshapen", "printed what is not its protocol"),
        ("hang", "was silent for 1 seconds"),
    ],
)
async def test_after_a_fault_in_a_reply_the_session_goes_on_with_its_history(rig, start, word, said):
    talk = Talk(await start(timeouts={"idle": 1} if word == "hang" else {}))
    await talk.say("alpha")
    message = await failure(talk, f"now {word}")
    assert said in message
    assert message.endswith("standard error:\npanic: out of luck") == (word == "crash")

    talk.runtime = await start() if word == "hang" else talk.runtime
    assert (await talk.say("beta", "low")).message.text == "Hello."
    assert [rig.calls[-1].text.count(text) for text in ("alpha", f"now {word}", "beta")] == [1, 1, 1]
    assert (len(rig.events("start")), rig.calls[-1].effort) == (2, "low")


@on("claude")
async def test_an_answer_that_starts_again_is_not_shown_twice(rig, start):
    talk = Talk(await start())
    assert "lost its connection" in await failure(talk, "cut")
    assert talk.messages[-1].text == "Hello."


@on("codex")
async def test_a_key_that_the_program_prints_is_hidden(rig, start):
    rig.provider["env"]["OWN_TOKEN"] = "token-0123456789"
    assert (await failure(Talk(await start()), "die")).endswith("quota used up for [hidden]")


@on("real-claude", "real-codex", "real-acp")
async def test_an_error_of_the_program_s_provider_is_passed_on(rig, start, fake):
    error = {"type": "invalid_request_error", "message": "Your plan has ended."}
    fake.always(Raw({"type": "error", "error": error}, 400))
    assert "Your plan has ended." in await failure(Talk(await start()))
    await until(lambda: fake.open == 0)


@on("codex")
async def test_a_fallback_takes_over_at_the_same_level_until_something_is_shown(rig, start, fake):
    box = fake.provider("chat", "box", accepts=["low", "medium"])
    fallback = ["engine/small", "keyless/a", "box/m"]
    providers = {"box": box, "keyless": box | {"api_key_env": "UNSET"}}
    talk = Talk(await start(providers=providers, fallback=fallback))
    await talk.say("alpha")
    fake.play(Reply("From the box."))
    answer = await talk.say("now die", "high")
    assert (answer.message.text, fake.last.level) == ("From the box.", "medium")
    assert (answer.receipt.model, answer.receipt.badge, answer.receipt.attempts) == (
        "box/m",
        "high→medium (message)",
        2,
    )
    assert [note.code for note in answer.receipt.notes[:2]] == ["fallback_skipped"] * 2
    assert answer.receipt.notes[2].text.startswith("engine/default failed (502: The engine engine")
    assert fake.last.text("user") == "alpha\nnow die"

    await failure(talk, "now crash")
    assert len(fake.requests) == 1
