"""Every later version keeps each released public name. These lists are never made again or edited."""

from importlib.metadata import version

import pytest

from tests.released.names import GATEWAY, public_names
from tests.released.setting import FOLDER


@pytest.mark.parametrize("listed", sorted(FOLDER.glob("*.names")), ids=lambda file: file.stem)
def test_no_released_name_is_gone(listed):
    assert set(listed.read_text().splitlines()) - set(public_names()) == set()


def test_nothing_has_become_public_unlisted():
    """A new name needs a new version, and `python -m tests.released.record`."""
    assert (FOLDER / f"{version('ponder')}.names").read_text().splitlines() == public_names()


@pytest.mark.parametrize("route", GATEWAY)
def test_the_gateway_s_own_routes_answer(start_gateway, route):
    assert start_gateway({}).http.request(*route.split()).status_code in (200, 400)
