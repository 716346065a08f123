"""The calls that the benchmarks make. Each checks that the whole reply arrived, in order."""

import json
from dataclasses import dataclass
from functools import cached_property

import aiohttp

from benchmarks.gateway.upstream import piece

KEY = "sk-bench"
LINE = 'for número, row in enumerate(rows):  # "a line of code", as a tool returns it\n'


def client():
    headers = {"authorization": f"Bearer {KEY}", "content-type": "application/json", "anthropic-version": "2023-06-01"}
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=2)
    return aiohttp.ClientSession(connector=connector, headers=headers, timeout=aiohttp.ClientTimeout(total=600))


@dataclass(frozen=True)
class Shape:
    """With no `pause` between its pieces, in milliseconds, the reply is not streamed."""

    pieces: int = 50
    pause: int | None = None
    size: int = 12  # characters in a piece
    rounds: int = 0  # tool calls in the history
    result_lines: int = 55
    path: str = "/v1/chat/completions"

    @cached_property
    def body(self):
        prompt = f"{LINE * 10}pieces={self.pieces} pause={self.pause or 0} size={self.size}"
        body = {"model": "bench", "max_tokens": 4096, "stream": self.pause is not None}
        if self.rounds:
            schema = {
                "type": "object",
                "properties": {name: {"type": "string", "description": LINE} for name in "abcde"},
            }
            functions = [{"name": f"tool_{n}", "description": LINE * 5, "parameters": schema} for n in range(40)]
            body["tools"] = [{"type": "function", "function": function} for function in functions]
        history = [message for number in range(self.rounds) for message in self._round(f"call_{number}")]
        return json.dumps(body | {"messages": [*history, {"role": "user", "content": prompt}]}).encode()

    def _round(self, id):
        call = {"id": id, "type": "function", "function": {"name": "tool_0", "arguments": json.dumps({"a": LINE})}}
        yield {"role": "user", "content": LINE * 3}
        yield {"role": "assistant", "content": LINE, "tool_calls": [call]}
        yield {"role": "tool", "tool_call_id": id, "content": LINE * self.result_lines}

    async def call(self, http, url, on_start=lambda: None):
        async with http.post(url + self.path, data=self.body) as response:
            assert response.status == 200, await response.text()
            on_start()
            data = await response.read()
        lines = [line[5:] for line in data.splitlines() if line.startswith(b"data: {")]
        said = "".join(_said(json.loads(each)) for each in (lines if self.pause is not None else [data]))
        assert said == "".join(piece(number, self.size) for number in range(self.pieces)), said[-200:]


def _said(event):
    holder = (event.get("choices") or [event])[0]
    delta = holder.get("delta") or holder.get("message") or {}
    texts = map(delta.get, ("reasoning_content", "thinking", "content", "text"))
    return "".join(text for text in texts if isinstance(text, str))


SMALL = Shape()
AGENT = Shape(rounds=30)
STREAM = Shape(pieces=1000, pause=5)
CROSS = Shape(pieces=1000, pause=5, path="/v1/messages")
