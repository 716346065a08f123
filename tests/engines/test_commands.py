"""Engines through the `ponder` command."""

import pytest

from tests.engines.rigs import EVERY_RIG, on

PLACEHOLDER = "The model thought, and its provider does not show the text."


@on(*EVERY_RIG)
def test_ask_prints_the_answer_and_then_the_receipt(rig, ponder):
    done = ponder()("ask", "-m", "engine/default", "-e", "high", "Is 1001 prime?")
    thinking, receipt = done.stderr.splitlines()
    assert (done.stdout, thinking) == ("Hello.\n", "Let me think.")
    assert receipt.startswith("high (message)  ↓ 20 (7 🧠)") and receipt.endswith("engine/default")
    assert [call.effort for call in rig.calls] == ["high"]


@on("claude")
def test_undisclosed_thinking_is_one_placeholder(rig, ponder):
    assert ponder()("ask", "think secretly").stderr.count(PLACEHOLDER) == 1
    reply = ponder().json("ask", "think secretly")
    assert (reply["answer"], reply["thinking"], reply["thinking_hidden"]) == ("Hello.", PLACEHOLDER, True)
    reply = ponder(thinking_content={"capture": False}).json("ask", "think secretly")
    assert (reply["thinking"], reply["thinking_hidden"], reply["receipt"]["thinking_tokens"]) == ("", False, 7)


@on("acp")
def test_a_crash_ends_with_the_error_after_the_text_so_far(rig, ponder):
    done = ponder()("ask", "now crash", status=1)
    assert done.stdout == "Hel\n"
    assert "exited with 3" in done.stderr and done.stderr.endswith("panic: out of luck\n")


@on("codex")
def test_models_lists_what_the_program_reports_and_names_one_that_is_missing(rig, ponder):
    done = ponder(providers={"gone": {"type": "claude-cli", "command": ["no-such-program"]}})("models")
    rows = {line.split()[0]: line for line in done.stdout.splitlines()}
    assert "minimal, low, medium, high" in rows["engine/small"] and "no effort control" in rows["engine/plain"]
    assert "unknown" in rows["gone/default"] and "(no-such-program) is not installed" in done.stderr


@on("claude")
@pytest.mark.parametrize("model", ["claude-cli/default", "codex-cli/default"])
def test_an_engine_exists_only_where_the_config_names_it(rig, ponder, model):
    assert "only where the config names it" in ponder()("ask", "-m", model, "alpha", status=1).stderr
    assert rig.pids == []
