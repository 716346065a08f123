"""A running ponder with one engine, named `engine`. Every test ends by checking that it left no process behind."""

import json
from contextlib import AsyncExitStack

import psutil
import pytest

from ponder.runtime.runtime import Runtime
from tests.engines.rigs import KINDS, Scripted
from tests.support.waiting import alive, until


@pytest.fixture(params=KINDS)
def rig(request, tmp_path):
    return Scripted(request.param, tmp_path)


@pytest.fixture
async def start(rig, tmp_path):
    """`await start(**settings)` stops the ponder that runs, if any, and starts one on the same data."""
    before = set(psutil.Process().children(recursive=True))

    async def start(environ=None, **settings):
        await stack.aclose()
        config = tmp_path / "ponder.yaml"
        config.write_text(json.dumps(rig.config(**settings)))
        environ = {**rig.environ, "PONDER_HOME": str(tmp_path / "data"), **(environ or {})}
        return await stack.enter_async_context(Runtime(config, environ))

    async with AsyncExitStack() as stack:
        yield start
    assert set(psutil.Process().children(recursive=True)) <= before
    await until(lambda: not any(map(alive, rig.pids)))
