"""An edit of the config file needs no restart, and a broken one changes nothing."""

from concurrent.futures import ThreadPoolExecutor

from tests.api.setting import AGENTS, HOST, USERS
from tests.support.fakes import Gate, Reply
from tests.support.models import wait_until

HARD = "Prove that this terminates.\n```\nwhile n > 1: n = step(n)\n```"


def config_error(user):
    return user.get("/api/system/info")["config_error"]


def test_levels_ceilings_and_agents_change_while_a_call_runs(site, ana, fake):
    assert ana.badge(text=HARD, effort="auto") == "auto·high"
    fake.play(Reply("Before after", gate=(gate := Gate())))
    with ThreadPoolExecutor() as threads:
        running = threads.submit(ana.badge, "coder")
        assert gate.reached.wait(30)
        site.edit(effort="low", auto_ceiling="max", agents={"new": AGENTS["helper"] | {"effort": "off"}})
        gate.open()
        assert running.result() == "medium (agent)"
    assert (ana.badge(), ana.badge("new"), ana.send("coder").status_code) == ("low (host)", "off (agent)", 404)
    assert ana.badge(text=HARD, effort="auto") == "auto·xhigh"


def test_saving_the_host_s_layer_never_touches_the_file_or_auto_s_ceiling(start):
    site = start(auto_ceiling="medium")
    before = site.config_path.read_bytes()
    site.ana.put(HOST, effort="auto")
    assert (site.ana.get("/api/system/info")["auto_ceiling"], site.ana.badge(text=HARD)) == ("medium", "auto·medium")
    assert site.config_path.read_bytes() == before


def test_a_broken_edit_keeps_the_last_good_config_and_says_why(start, caplog):
    site = start(effort="low")
    edits = {
        "Did you mean 'high'": {"effort": "hihg"},
        "auto_ceiling": {"auto_ceiling": "sky"},
        "needs a restart": {"database": "postgresql://ana:hunter2@127.0.0.1:1/other"},
        "CY_KEY is not set": {"users": USERS | {"cy": {"key_env": "CY_KEY"}}},
        "nosuch": {"providers": {"x": {"type": "openai", "models": {"m": {"like": "nosuch/row"}}}}},
    }
    for told, edit in edits.items():
        site.edit(**{"effort": "max"} | edit)
        assert told in config_error(site.ana) and told in caplog.text
        assert config_error(site.bob) == "The latest edit of the config file is not in force. An admin can see why."
        assert site.bob.badge() == "low (host)"
    assert "hunter2" not in caplog.text
    site.edit(effort="high")
    assert (config_error(site.ana), site.bob.badge()) == (None, "high (host)")


def test_a_file_that_is_unreadable_or_gone_keeps_the_last_good_config(start):
    site, errors = start(effort="low"), [None]
    for spoil in (lambda path: path.write_text("effort: [high"), lambda path: path.unlink()):
        spoil(site.config_path)
        errors.append(wait_until(lambda: (error := config_error(site.ana)) not in errors and error))
        assert ("ponder.yaml" in errors[-1], site.ana.badge()) == (True, "low (host)")


def test_a_user_who_is_removed_or_demoted_loses_access_at_once(site, ana, bob):
    site.edit(users={"ana": {"key_env": "ANA_KEY"}})
    assert (bob.send().status_code, ana.http.put(HOST, json={"effort": "low"}).status_code) == (401, 403)


def test_an_edit_does_not_open_a_server_that_had_users(site, ana):
    site.edit(users={})
    assert "needs a restart" in config_error(ana)
    assert site.http.get("/api/me").status_code == 401
