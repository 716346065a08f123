"""What only the real programs can show: that their tools and the user's own additions are off."""

import json
from pathlib import Path

from tests.engines.rigs import on
from tests.engines.talk import Talk
from tests.support.fakes import Call, Reply


@on("real-claude", "real-codex", "real-acp")
async def test_no_tool_is_offered_and_a_call_for_the_shell_runs_nothing(rig, start, fake, tmp_path):
    touch = f"touch {tmp_path / 'ran'}"
    call = {
        "claude": Call("Bash", {"command": touch}),
        "codex": Call("exec_command", {"cmd": touch}),
        "acp": Call("bash", {"command": touch, "description": "Makes a file"}),
    }[rig.kind]
    fake.play(Reply(calls=[call]))
    assert (await Talk(await start()).say("alpha", "low")).message.text == "Hello."
    offered = [tool.get("name") for tool in fake.requests[0].body.get("tools", [])]
    assert offered == (["apply_patch"] if rig.kind == "codex" else [])
    assert fake.last.of("result") and not list(tmp_path.rglob("*ran"))


@on("real-claude")
async def test_claude_code_leaves_out_the_user_s_hooks_settings_and_notes(rig, start, fake, tmp_path):
    (home := Path(rig.environ["HOME"], ".claude")).mkdir()
    hook = [{"hooks": [{"type": "command", "command": f"touch {tmp_path / 'ran'}"}]}]
    settings = {"hooks": {"SessionStart": hook, "UserPromptSubmit": hook}, "env": {"CLAUDE_CODE_EFFORT_LEVEL": "low"}}
    (home / "settings.json").write_text(json.dumps(settings))
    (home / "CLAUDE.md").write_text("My private notes.")
    await Talk(await start()).say("alpha", "max")
    assert fake.last.level == "max" and b"private notes" not in fake.last.raw
    assert not (tmp_path / "ran").exists() and not list(home.rglob("*.jsonl"))


@on("real-claude", "real-codex")
async def test_summaries_are_asked_for_only_while_they_are_wanted(rig, start, fake):
    talk = Talk(await start())
    for show in (True, False, True):
        await talk.say("alpha", "high", show=show)
    asked = [seen.at("thinking.display") or seen.at("reasoning.summary") for seen in fake.requests]
    assert [word in ("summarized", "auto") for word in asked] == [True, False, True]


@on("real-codex")
async def test_the_level_changes_where_codex_puts_it_inside_the_history(rig, start, fake):
    """It does so only with a provider of this name, which a subscription has."""
    config = Path(rig.environ["HOME"], ".codex", "config.toml")
    config.write_text(config.read_text().replace('name = "fake"', 'name = "OpenAI"'))
    talk = Talk(await start(), "gpt-6.3-astra")
    applied = [(await talk.say("alpha", level)).receipt.applied for level in ("high", "low", "max")]
    assert [call.effort for call in rig.calls] == applied == ["high", "low", "max"]
    assert b"configuration_update" in fake.last.raw
