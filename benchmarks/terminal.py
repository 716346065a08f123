"""How smooth `ponder chat` is in a session of 500 messages, and while a model thinks and writes.

    python benchmarks/terminal.py [COLUMNSxLINES]

The real command runs on a pseudo-terminal, against `ponder serve` and a paced provider. A key's time runs from its
write until its letter comes back drawn. A scroll is followed at once by such a key, so its time is an upper bound.
"""

import json
import os
import pty
import select
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, cycle, islice
from pathlib import Path

import httpx2

MESSAGES = 500
THINKING_CHARS, ANSWER_CHARS, CHARS_A_SECOND = 60_000, 20_000, 4_000
KEYS, KEY_PAUSE = 100, 0.05
PAGE_UP, PAGE_DOWN, TO_END, CTRL_C, CTRL_D = "\x1b[5~", "\x1b[6~", "\x1b[1;5F", "\x03", "\x04"
PONDER = [sys.executable, "-m", "ponder"]

_numbers = count()


def thinking(chars):
    sentences = (f"Step {next(_numbers)} follows from the one before, so I go on.{end}" for end in cycle("    \n"))
    return "".join(islice(sentences, chars // 40))[:chars]


def answer(chars):
    """No two blocks are the same, so no cache helps."""
    text = ""
    while len(text) < chars:
        n = next(_numbers)
        text += f"## Part {n}\n\n" + f"The **count** of `{n}` is *checked* against each divisor in turn. " * 4
        text += f"\n\n- First, item {n}\n- Then the rest of {n}\n\n```python\n"
        text += "".join(
            f"def step_{n}_{i}(n):\n    return [d for d in range(2, n) if n % d == {i}]\n" for i in range(4)
        )
        text += "```\n\n"
    return text


class Provider(BaseHTTPRequestHandler):
    def do_POST(self):
        prompt = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"][-1]["content"]
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        if prompt == "think":
            self.paced("reasoning_content", thinking(THINKING_CHARS))
        elif prompt == "write":
            self.paced("content", answer(ANSWER_CHARS))
        else:
            self.delta({"reasoning_content": thinking(1000)})
            self.delta({"content": answer(1000)})
        self.delta({"content": f"\n\nFINISHED-{prompt}"}, "stop")
        self.wfile.write(b"data: [DONE]\n\n")

    def paced(self, field, text):
        started, piece = time.monotonic(), 40
        for start in range(0, len(text), piece):
            time.sleep(max(started + start / CHARS_A_SECOND - time.monotonic(), 0))
            self.delta({field: text[start : start + piece]})

    def delta(self, delta, finish=None):
        frame = {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}
        self.wfile.write(f"data: {json.dumps(frame)}\n\n".encode())

    def log_message(self, *_):
        pass


class Terminal:
    def __init__(self, master):
        self._master, self.output = master, bytearray()
        self._letters = map(chr, count(0x4E00))  # each is new to the screen

    def write(self, keys):
        os.write(self._master, keys.encode())

    def read(self, seconds, until=None):
        start, deadline = len(self.output), time.monotonic() + seconds
        while select.select([self._master], [], [], max(deadline - time.monotonic(), 0))[0]:
            self.output += os.read(self._master, 2**16)
            if until and until.encode() in self.output[start:]:
                return
        if until:
            raise TimeoutError(f"{until!r} was never drawn")

    def key(self, before=""):
        letter, started = next(self._letters), time.perf_counter()
        self.write(before + letter)
        self.read(30, letter)
        took = time.perf_counter() - started
        self.read(KEY_PAUSE)
        return took


@contextmanager
def running(arguments, environ, **streams):
    with subprocess.Popen([*PONDER, *arguments], env=environ, **streams) as process:
        try:
            yield process
        finally:
            process.terminate()


def fill(http):
    http.post("/api/sessions", json={"id": "long"}).raise_for_status()
    http.patch("/api/sessions/long", json={"show_thinking": True}).raise_for_status()
    for number in range(MESSAGES // 2):
        events = {"accept": "text/event-stream"}
        http.post("/api/sessions/long/messages", json={"text": f"{number}"}, headers=events).raise_for_status()


def report(name, times):
    median, high = (statistics.quantiles(times, n=100, method="inclusive")[rank] * 1000 for rank in (49, 94))
    print(f"| {name} | {len(times)} | {median:.0f} | {high:.0f} | {max(times) * 1000:.0f} |", flush=True)


def measure(environ, http):
    def during(prompt, *before):
        terminal.write(TO_END + CTRL_C)
        terminal.read(0.5)
        terminal.write(f"{prompt}\r")
        terminal.read(30, " stop")
        times, keys = [], cycle(before or [""])
        while http.get("/api/sessions").json()["sessions"][0]["running"]:
            times += (terminal.key(next(keys)) for _ in range(5))
        return times

    master, slave = pty.openpty()
    terminal, started = Terminal(master), time.perf_counter()
    with running(["chat", "--session", "long"], environ, stdin=slave, stdout=slave, stderr=slave):
        terminal.read(60, f"FINISHED-{MESSAGES // 2 - 1}")
        print(f"From the command to the last of {MESSAGES} messages: {time.perf_counter() - started:.1f} s\n")
        terminal.read(1)
        print("| Milliseconds until drawn | Keys | Median | 95th | Worst |\n|---|--:|--:|--:|--:|")
        report("Typing", [terminal.key() for _ in range(KEYS)])
        report("Paging up through messages not yet drawn", [terminal.key(PAGE_UP) for _ in range(KEYS)])
        report(f"Typing during {THINKING_CHARS:,} characters of thinking", during("think"))
        report("Paging up and down during the same", during("think", PAGE_UP, PAGE_DOWN))
        report(f"Typing during {ANSWER_CHARS:,} characters of Markdown and code", during("write"))
        terminal.read(0.5)
        terminal.write(CTRL_C + CTRL_D)
        terminal.read(30, "To resume")


def main(size="160x50"):
    columns, lines = size.split("x")
    with tempfile.TemporaryDirectory() as home, ThreadingHTTPServer(("127.0.0.1", 0), Provider) as provider:
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        box = {
            "type": "openai-compatible",
            "base_url": f"http://127.0.0.1:{provider.server_port}/v1",
            "discover": False,
        }
        config = {"model": "box/paced", "titles": False, "history": "drop", "providers": {"box": box}}
        Path(home, "ponder.yaml").write_text(json.dumps(config))
        environ = {"PONDER_HOME": home, "PONDER_CONFIG": f"{home}/ponder.yaml", "COLUMNS": columns, "LINES": lines}
        environ |= {"HOME": home, "TERM": "xterm-256color", "LC_ALL": "C.UTF-8", "OLLAMA_HOST": "127.0.0.1:1"}
        with running(["serve", "--port", "0"], environ, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
            url = server.stdout.readline().split()[-1].decode()
            with httpx2.Client(base_url=url, timeout=60, trust_env=False) as http:
                fill(http)
                print(f"{size}, load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
                measure(environ, http)


if __name__ == "__main__":
    main(*sys.argv[1:])
