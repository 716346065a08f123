from contextlib import ExitStack, closing

import pytest

from tests.support.library import Library
from tests.support.models import MODELS, enforce_rules


@pytest.fixture
def library(fake):
    """`library(client, provider, model)` opens an audited conversation; by default, with the client's own vendor."""
    enforce_rules(fake)
    with ExitStack() as stack:

        def opened(client, provider=None, model=None, **options):
            provider = provider or client
            return stack.enter_context(closing(Library(fake, client, provider, model or MODELS[provider], **options)))

        yield opened
