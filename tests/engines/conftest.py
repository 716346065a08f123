"""A running ponder with one engine, named `engine`. Every test ends by checking that it left no process behind."""

import asyncio
import json
from contextlib import AsyncExitStack

import psutil
import pytest

from ponder.runtime.runtime import Runtime
from tests.engines.rigs import rig_named
from tests.support.command import Command
from tests.support.fakes import ENVIRON
from tests.support.waiting import alive, until


@pytest.fixture
def rig(request, tmp_path, fake):
    """Chosen with `rigs.on`. Afterwards no program, and nothing that one started, may be left."""
    before = set(psutil.Process().children(recursive=True))
    rig = rig_named(request.param, tmp_path, fake)
    yield rig
    asyncio.run(until(lambda: not any(map(alive, rig.pids))))
    assert [child for child in psutil.Process().children(recursive=True) if child not in before] == []


@pytest.fixture
async def start(rig, tmp_path):
    """`await start(**settings)` stops the ponder that runs, if any, and starts one on the same data."""

    async def start(environ=None, **settings):
        await stack.aclose()
        config = tmp_path / "ponder.yaml"
        config.write_text(json.dumps(rig.config(**settings)))
        environ = {**ENVIRON, **rig.environ, "PONDER_HOME": str(tmp_path / "data"), **(environ or {})}
        return await stack.enter_async_context(Runtime(config, environ))

    async with AsyncExitStack() as stack:
        yield start


@pytest.fixture
def serve(rig, start_gateway):
    """`serve(**settings)` gives a running server."""
    return lambda **settings: start_gateway(rig.config(**settings), rig.environ)


@pytest.fixture
def ponder(rig, tmp_path):
    """`ponder(**settings)` gives the command."""

    def configured(**settings):
        command = Command(tmp_path).configure(rig.config(**settings))
        command.environ |= rig.environ
        return command

    return configured
