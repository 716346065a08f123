"""ponder, nginx and LiteLLM side by side: CPU for a request and an event, memory, and the time to start."""

import argparse
import asyncio
import statistics
import sys
import time
from collections import defaultdict
from contextlib import AsyncExitStack

from benchmarks.gateway import contenders
from benchmarks.gateway.contenders import running
from benchmarks.gateway.load import AGENT, CROSS, SMALL, STREAM, Shape, client

SETTLE_SECONDS = 0.6  # so that the writing of receipts is paid for too
STREAMS, HELD = 8, 1000
ROWS = {
    "small": "CPU for a 1 KB request, µs",
    "agent": "CPU for a 200 KB request, µs",
    "stream": "CPU for an event, same dialect, µs",
    "cross": "CPU for an event, across dialects, µs",
    "hold": "Memory with 1,000 open streams, MiB",
    "start": "From start to the first reply, s",
}


async def per_request(http, gateway, shape, seconds):
    before, calls, deadline = gateway.cpu_seconds(), 0, time.monotonic() + seconds
    while time.monotonic() < deadline:
        await shape.call(http, gateway.url)
        calls += 1
    await asyncio.sleep(SETTLE_SECONDS)
    return (gateway.cpu_seconds() - before) / calls * 1e6


async def per_event(http, gateway, shape):
    before = gateway.cpu_seconds()
    await asyncio.gather(*(shape.call(http, gateway.url) for _ in range(STREAMS)))
    await asyncio.sleep(SETTLE_SECONDS)
    return (gateway.cpu_seconds() - before) / STREAMS / shape.pieces * 1e6


async def held(http, gateway):
    shape, started, calls = Shape(pieces=60, pause=3000), asyncio.Semaphore(0), []
    for _ in range(HELD):
        calls.append(asyncio.create_task(shape.call(http, gateway.url, started.release)))
        await asyncio.sleep(0.002)
    for _ in range(HELD):
        await asyncio.wait_for(started.acquire(), 120)
    await asyncio.sleep(4)
    assert not any(call.done() for call in calls), "a stream ended before all were open"
    memory = gateway.mebibytes()
    for call in calls:
        call.cancel()
    await asyncio.wait(calls)
    await asyncio.sleep(3)
    return memory


async def measure(names, rounds, seconds):
    figures = defaultdict(list)
    async with client() as http, AsyncExitStack() as stack:
        await stack.enter_async_context(running(contenders.upstream, http))
        gateways = {}
        for name in names:
            async with running(getattr(contenders, name), http):
                pass  # the first start compiles, and makes the database
            gateways[name] = await stack.enter_async_context(running(getattr(contenders, name), http))
            figures["start", name].append(gateways[name].start_seconds)
        # In turns, so that a busy minute of the machine hits all alike.
        for _ in range(rounds):
            for name, gateway in gateways.items():
                figures["small", name].append(await per_request(http, gateway, SMALL, seconds))
                figures["agent", name].append(await per_request(http, gateway, AGENT, seconds))
                figures["stream", name].append(await per_event(http, gateway, STREAM))
                if name != "nginx":
                    figures["cross", name].append(await per_event(http, gateway, CROSS))
        for name, gateway in gateways.items():
            figures["hold", name].append(await held(http, gateway))
    return {key: statistics.median(values) for key, values in figures.items()}


def limits(figures):
    """Each as what it says, the figure, and the most that it may be."""
    for row, other, most in (
        ("small", "nginx", 10),
        ("agent", "nginx", 15),
        ("stream", "nginx", 3.5),
        ("small", "litellm", 1 / 15),
        ("start", "litellm", 1 / 10),
    ):
        if (row, other) in figures:
            yield f"{row}, against {other}", figures[row, "ponder"] / figures[row, other], most
    yield "cross, against stream", figures["cross", "ponder"] / figures["stream", "ponder"], 2
    yield "hold, MiB", figures["hold", "ponder"], 150


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", nargs="*", choices=("nginx", "litellm"), default=["nginx", "litellm"])
    parser.add_argument("--rounds", type=int, default=5, help="each CPU figure is the median of this many")
    parser.add_argument("--seconds", type=float, default=4, help="the length of a round of requests")
    options = parser.parse_args()
    names = ["ponder", *options.against]
    figures = asyncio.run(measure(names, options.rounds, options.seconds))
    print(f"| | {' | '.join(names)} |\n|{'---|' * (len(names) + 1)}")
    for row, title in ROWS.items():
        cells = (
            f"{figures[row, name]:,.{2 if row == 'start' else 0}f}" if (row, name) in figures else "" for name in names
        )
        print(f"| {title} | {' | '.join(cells)} |")
    checked = list(limits(figures))
    for title, figure, most in checked:
        print(f"{'ok  ' if figure <= most else 'OVER'} {title}: {figure:.3g} (at most {most:.3g})")
    sys.exit(any(figure > most for _, figure, most in checked))


if __name__ == "__main__":
    main()
