"""Two replicas on one database, shared by all of these tests, once on SQLite and once on PostgreSQL."""

import tempfile
from contextlib import ExitStack

import pytest

from tests.sessions.setting import config_for
from tests.support.gateway import Gateway
from tests.support.postgres import fresh_postgres
from tests.support.sessions import Chat


@pytest.fixture(scope="package", params=["sqlite", "postgresql"])
def replicas(request, fake_server, _homes):
    with ExitStack() as stack:
        database = stack.enter_context(fresh_postgres()) if request.param == "postgresql" else None
        config, home = config_for(fake_server, database=database), {"PONDER_HOME": tempfile.mkdtemp(dir=_homes)}
        yield [stack.enter_context(Gateway(config, tempfile.mkdtemp(dir=_homes), home)) for _ in range(2)]


@pytest.fixture
def gateway(replicas, fake):
    return replicas[0]


@pytest.fixture
def new_chat(gateway):
    return lambda **wish: Chat.create(gateway, **wish)


@pytest.fixture
def chat(new_chat):
    return new_chat()
