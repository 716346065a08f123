"""The library's examples in the README and the manual print what their comments say."""

import re
from pathlib import Path

import httpx2
import pytest

from tests.support.clients import CLIENT_KEY
from tests.support.library import detour
from tests.support.models import enforce_rules

ROOT = Path(__file__).parents[2]
TEXT = "".join((ROOT / page).read_text(encoding="utf-8") for page in ("README.md", "docs/library.md"))
EXAMPLES = [each for each in re.findall(r"```python\n(.*?)```", TEXT, re.DOTALL) if "import ponder" in each]


@pytest.fixture(autouse=True)
def _only_the_fake(fake, monkeypatch):
    enforce_rules(fake)
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, CLIENT_KEY)
    monkeypatch.setenv("no_proxy", "*")
    for kind, method in ((httpx2.HTTPTransport, "handle_request"), (httpx2.AsyncHTTPTransport, "handle_async_request")):
        send = getattr(kind, method)
        monkeypatch.setattr(kind, method, lambda self, request, send=send: send(self, detour(fake, request)))


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_an_example(fake, example, capsys):
    exec(example, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", example)
    assert [seen.status for seen in fake.requests] == [200]
