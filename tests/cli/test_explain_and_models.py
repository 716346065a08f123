import pytest

from tests.support.command import Command

CONFIG = """
effort: off
ceiling: xhigh
providers:
  box:
    type: openai-compatible
    base_url: http://127.0.0.1:9/v1
    models:
      mine: {alias: qwen, accepts: [low, medium, xhigh], levels: {off: low, high: xhigh}}
agents:
  coder: {model: qwen, effort: high}
"""


@pytest.fixture
def ponder(tmp_path):
    return Command(tmp_path)


def test_explain_needs_no_config_and_no_key(ponder):
    receipt = ponder.json("explain", "-m", "anthropic/claude-opus-4-6", "-e", "xhigh")
    assert receipt["sent"] == {"thinking.type": "adaptive", "output_config.effort": "high"}
    assert (receipt["badge"], receipt["attempts"]) == ("xhigh→high (message)", 0)


def test_explain_shows_each_step_from_the_word_to_the_wire(ponder):
    text = ponder.configure(CONFIG)("explain", "-m", "coder").stdout
    steps = ["box/mine", "low, medium", "high, set by the agent", "over the host's off", "calls high xhigh"]
    steps += ['reasoning_effort: "xhigh"', "high→xhigh (agent)"]
    assert sorted(steps, key=text.index) == steps


def test_strict_fails_with_what_the_model_accepts(ponder):
    result = ponder("explain", "-m", "openai/o3", "-e", "max", "--strict", status=2)
    assert "It accepts: low, medium, high." in result.stderr


def test_models_lists_the_config_s_and_those_of_a_provider_with_a_key(ponder):
    ponder.configure(CONFIG).environ["DEEPSEEK_API_KEY"] = "a-key"
    rows = {row["model"]: row for row in ponder.json("models")}
    assert {row["provider"] for row in rows.values()} == {"box", "deepseek"}
    assert rows["box/mine"]["alias"] == "qwen"
    assert rows["deepseek/deepseek-v4-flash"]["accepts"] == ["off", "low", "high", "max"]


def test_a_server_of_one_s_own_is_asked_for_its_models_with_its_key(fake, ponder):
    fake.serve("/models", {"data": [{"id": "served"}]})
    ponder.configure({"providers": {"box": fake.provider("chat", "box")}})
    assert [row["model"] for row in ponder.json("models")] == ["box/served"]


def test_words_search_the_whole_catalog(ponder):
    line = next(
        line for line in ponder("models", "OpenAI/", "o4-mini").stdout.splitlines() if "openai/o4-mini " in line
    )
    assert "low, medium, high" in line
    assert "no key" in line


def test_help_loads_nothing_heavy(ponder):
    ponder.environ["PYTHONPROFILEIMPORTTIME"] = "1"
    result = ponder("--help")
    assert "explain" in result.stdout
    assert [name for name in ("aiohttp", "sqlalchemy", "textual", "uvicorn") if name in result.stderr] == []
