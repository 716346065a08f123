"""One gateway for the tests that teach it nothing about a known model. The others start their own."""

from contextlib import ExitStack

import pytest

from tests.support.gateway import Gateway
from tests.support.models import Audited, config_for, enforce_rules


@pytest.fixture(scope="package")
def shared_gateway(fake_server, tmp_path_factory):
    with Gateway(config_for(fake_server), tmp_path_factory.mktemp("gateway")) as gateway:
        yield gateway


@pytest.fixture
def gateway(shared_gateway, fake):
    enforce_rules(fake)
    shared_gateway.receipts.clear()
    return shared_gateway


@pytest.fixture
def own_gateway(start_gateway, fake):
    """`own_gateway(**settings)` starts a gateway with the usual providers, and these settings besides."""
    enforce_rules(fake)
    return lambda environ=None, **settings: start_gateway(config_for(fake, **settings), environ)


@pytest.fixture
def converse(gateway, fake):
    """`converse(client, model)` opens an audited conversation, on the shared gateway unless `via` names another."""
    return lambda client, model, via=gateway, **options: Audited(fake, via.url, client, model, **options)


@pytest.fixture(scope="module")
def module_gateway(fake_server, tmp_path_factory):
    """As `own_gateway`, for a fixture that lasts for a module."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(
            Gateway(config_for(fake_server, **settings), tmp_path_factory.mktemp("gateway"))
        )
