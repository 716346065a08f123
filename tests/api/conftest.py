"""Every test that takes a server runs once on SQLite and once on PostgreSQL."""

import tempfile
from contextlib import ExitStack

import pytest

from tests.api.setting import Site
from tests.support.postgres import database_url  # noqa: F401
from tests.support.stores import patient_store  # noqa: F401


@pytest.fixture
def start(database_url, fake, _homes, patient_store):  # noqa: F811
    """`start(**settings)` gives one more server on the test's database."""
    home = tempfile.mkdtemp(dir=_homes)
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(
            Site(fake, tempfile.mkdtemp(dir=_homes), home, **{"database": database_url} | settings)
        )


@pytest.fixture
def site(start):
    return start()


@pytest.fixture
def ana(site):
    """An admin."""
    return site.ana


@pytest.fixture
def bob(site):
    return site.bob
