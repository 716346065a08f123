from pathlib import Path

import platformdirs
import pytest

from ponder.config.locations import find_config, home
from ponder.core.errors import ConfigError


def test_the_flag_then_the_variable_then_this_folder_then_the_users(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    users = platformdirs.user_config_path("ponder", appauthor=False, ensure_exists=True) / "ponder.yaml"
    flag, variable, here = (tmp_path / name for name in ("flag.yaml", "variable.yaml", "ponder.yaml"))
    assert find_config(None, {}) is None
    users.touch()
    assert find_config(None, {}) == users
    for path in (flag, variable, here):
        path.touch()
    assert find_config(None, {"PONDER_CONFIG": ""}) == here
    assert find_config(None, {"PONDER_CONFIG": "variable.yaml"}) == variable
    assert find_config(Path("flag.yaml"), {"PONDER_CONFIG": "variable.yaml"}) == flag


def test_a_named_file_must_exist(tmp_path):
    with pytest.raises(ConfigError, match=r"--config: there is no file .*gone"):
        find_config(tmp_path / "gone", {})
    with pytest.raises(ConfigError, match=r"PONDER_CONFIG: there is no file .*gone"):
        find_config(None, {"PONDER_CONFIG": str(tmp_path / "gone")})


def test_the_data_folder():
    assert home({"PONDER_HOME": "~/data"}) == Path.home() / "data"
    assert home({}).is_relative_to(Path.home())
