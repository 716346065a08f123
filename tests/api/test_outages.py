"""While the database is away, calls go on with the last known layers, and writes get a 503."""

import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import ExitStack, closing, contextmanager

import pytest
from sqlalchemy import Engine, event, text
from sqlalchemy.exc import OperationalError

from ponder.store.schema import VERSION_TABLE
from tests.api.setting import HOST, USER, Site, agent, session
from tests.support.models import wait_until
from tests.support.postgres import own_postgres
from tests.support.sessions import ok
from tests.support.stores import engine_of, stored_rows


@pytest.fixture
def serve(fake, tmp_path, monkeypatch):
    monkeypatch.setattr("ponder.store.backends._LOCK_SECONDS", 0.3)
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(Site(fake, tmp_path, tmp_path / "home", **settings))


def rides_out(site, outage, cause, caplog):
    ana, bob = site.ana, site.bob
    ana.put(session("s"), effort="high")
    writes = [("PUT", path, {"effort": "low"}) for path in (session("s"), agent("coder"), USER, HOST)]
    writes += [("PUT", "/agents/coder/sessions/s/thinking", {"level": "low"}), ("POST", "/api/sessions", {})]
    with outage:
        for method, path, body in writes:
            error = ok(ana.http.request(method, path, json=body), 503)["error"]
            assert (error["code"], cause in error["message"]) == ("unavailable", True), error
        assert cause not in ok(bob.http.put(USER, json={"effort": "low"}), 503)["error"]["message"]
        receipt = ana.call(session="s")
        assert (receipt["badge"], ana.badge()) == ("high (session)", "native")
        assert ana.get(f"/api/receipts/{receipt['id']}") == receipt
        assert ana.get(HOST)["effort"] is None
        assert cause in ana.get("/api/system/info")["database_error"] and cause in caplog.text
        assert ok(site.http.get("/healthz"))["database"] == "unavailable"
        assert "ponder_database_up 0" in ana.http.get("/metrics").text
    wait_until(lambda: ana.get("/api/system/info")["database_error"] is None, 60)
    assert ana.put(USER, effort="low")["effort"] == "low"
    site.restart()
    assert site.ana.get(f"/api/receipts/{receipt['id']}") == receipt
    assert [site.ana.get(path)["effort"] for path in (session("s"), agent("coder"), HOST)] == ["high", None, None]
    assert "Traceback" not in caplog.text


def test_a_locked_file(serve, caplog):
    @contextmanager
    def locked(file):
        with closing(sqlite3.connect(file, isolation_level=None)) as other:
            other.execute("BEGIN EXCLUSIVE")
            yield

    site = serve()
    rides_out(site, locked(site.home / "ponder.db"), "database is locked", caplog)


def test_a_full_disk(serve, caplog):
    """As a real one does, this fails each commit of a write, and no read."""

    def commit(connection):
        if threading.current_thread().name.startswith("ponder-write"):
            connection.connection.rollback()
            raise OperationalError("COMMIT", None, sqlite3.OperationalError("database or disk is full"))

    @contextmanager
    def full():
        event.listen(Engine, "commit", commit)
        try:
            yield
        finally:
            event.remove(Engine, "commit", commit)

    rides_out(serve(), full(), "disk is full", caplog)


def test_a_restart_of_postgresql(serve, caplog):
    with own_postgres() as (url, pg_ctl):

        @contextmanager
        def stopped():
            pg_ctl("stop", "--mode", "immediate")
            yield
            pg_ctl("start")

        site = serve(database=url)
        rides_out(site, stopped(), "Connection refused", caplog)
        site.stop()


def test_a_damaged_file_is_named_and_left_alone(serve, tmp_path):
    (tmp_path / "home").mkdir()
    (file := tmp_path / "home" / "ponder.db").write_bytes(damage := b"not a database " * 1000)
    ana = serve(effort="low").ana
    for response in (ana.http.put(USER, json={"effort": "high"}), ana.http.get("/api/receipts")):
        assert "not a database" in ok(response, 503)["error"]["message"]
    assert (ana.badge(), file.read_bytes()) == ("low (host)", damage)


def test_a_database_from_a_newer_ponder_is_refused_by_name_and_left_untouched(site, database_url):
    site.ana.put(USER, effort="high")
    site.stop()
    with engine_of(database_url, site.home).begin() as connection:
        connection.execute(text(f"UPDATE {VERSION_TABLE} SET version_num = '9000'"))
        connection.execute(text("DROP TABLE activity"))
    before = stored_rows(database_url, site.home)
    environ = os.environ | site.environ
    command = [sys.executable, "-m", "ponder", "serve", "--port", "0", "--config", site.config_path]
    refused = subprocess.run(command, env=environ, capture_output=True, text=True, timeout=120)
    assert refused.returncode and refused.stderr.count("\n") == 1
    assert f"{(database_url or 'ponder.db').rpartition('/')[2]} is from a newer ponder" in refused.stderr
    assert stored_rows(database_url, site.home) == before
