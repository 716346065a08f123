"""A strict fake of every provider. See `server.py` for the server and `script.py` for what it can be told."""

from tests.support.fakes.script import Call, Gate, Raw, Reply, Rules, Text, Thinking, Usage
from tests.support.fakes.server import DIALECTS, ENVIRON, KEY, FakeProvider

__all__ = [
    "DIALECTS",
    "ENVIRON",
    "KEY",
    "Call",
    "FakeProvider",
    "Gate",
    "Raw",
    "Reply",
    "Rules",
    "Text",
    "Thinking",
    "Usage",
]
