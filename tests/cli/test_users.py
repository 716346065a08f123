"""Commands that run without the server, where the config has users whose keys only the server holds."""

from tests.support.command import Command

KEY = "bob-0123456789abcdef"
USERS = {"ana": {"key_env": "ANA_KEY"}, "bob": {"key_env": "BOB_KEY", "effort": "low"}}
EXPLAIN = ("explain", "-m", "openai/gpt-5.5")


def test_the_user_s_own_variable_is_enough(tmp_path):
    ponder = Command(tmp_path).configure({"users": USERS})
    ponder.environ |= {"PONDER_KEY": KEY, "BOB_KEY": KEY}
    assert "low (user)" in ponder(*EXPLAIN).stdout


def test_a_key_that_cannot_be_checked_names_the_fix(tmp_path):
    ponder = Command(tmp_path).configure({"users": USERS})
    ponder.environ["PONDER_KEY"] = KEY
    assert "variable that your `key_env` names" in ponder(*EXPLAIN, status=1).stderr
