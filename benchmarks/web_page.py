"""How smooth the web page is with 500 messages in it, and while 60,000 characters of thinking stream in.

python -m benchmarks.web_page
"""

import asyncio
import json
import statistics
import tempfile
import time
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.chats.web_driver import WebDriver
from tests.support.gateway import Gateway

MESSAGES = 500
SENTENCE = "The sum of the first odd numbers is a square, so the next step is to check the remainder. "
ANSWER = f"""## A plan

{SENTENCE * 4}

- a **first** step
- a second, with `code`

```python
def squares(count):
    return [sum(range(1, 2 * n, 2)) for n in range(count)]
```

"""
STREAMS = {
    "Think": ("reasoning_content", ((SENTENCE * 5 + "\n\n") * 200)[:60_000]),
    "Think in one line": ("reasoning_content", (SENTENCE * 700)[:60_000]),
    "Write": ("content", (ANSWER * 200)[:60_000]),
}
CHUNK_CHARS, CHUNK_SECONDS = 60, 0.01
WATCH = """() => {
    const seen = (window.seen = { keys: [], frames: [] });
    let last = performance.now();
    const frame = (now) => {
        seen.frames.push(now - last);
        last = now;
        requestAnimationFrame(frame);
    };
    requestAnimationFrame(frame);
    // A task that is queued inside a frame runs once that frame is painted.
    addEventListener("keydown", ({ timeStamp }) =>
        requestAnimationFrame(() => setTimeout(() => seen.keys.push(performance.now() - timeStamp))));
}"""


async def provider(request):
    prompt = (await request.json())["messages"][-1]["content"]
    reply = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await reply.prepare(request)

    async def send(delta, finish=None):
        chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}
        await reply.write(f"data: {json.dumps(chunk)}\n\n".encode())

    field, text = STREAMS.get(prompt, ("reasoning_content", SENTENCE))
    for start in range(0, len(text), CHUNK_CHARS):
        await send({field: text[start : start + CHUNK_CHARS]})
        await asyncio.sleep(CHUNK_SECONDS)
    await send({"content": ANSWER}, "stop")
    await reply.write(b"data: [DONE]\n\n")
    return reply


def fill(gateway):
    gateway.http.post("/api/sessions", json={"id": "long", "title": "Long"}).raise_for_status()
    for number in range(MESSAGES // 2):
        message = {"text": f"Question {number}. {SENTENCE}"}
        whole_turn = {"accept": "text/event-stream"}
        gateway.http.post("/api/sessions/long/messages", json=message, headers=whole_turn).raise_for_status()


def spread(times):
    if not times:
        return ""
    high = statistics.quantiles(times, n=20, method="inclusive")[-1]
    return f"{statistics.median(times):.0f} / {high:.0f} / {max(times):.0f}"


@asynccontextmanager
async def measured(page, name):
    tools = await page.context.new_cdp_session(page)
    # Processor time, which other work on the machine hardly changes.
    await tools.send("Performance.enable", {"timeDomain": "threadTicks"})
    await page.evaluate("seen.keys.length = seen.frames.length = 0")
    yield
    seen = await page.evaluate("seen")
    spent = {metric["name"]: metric["value"] for metric in (await tools.send("Performance.getMetrics"))["metrics"]}
    await tools.detach()
    work = spent["TaskDuration"] * 1000 / len(seen["frames"])
    print(f"| {name} | {spread(seen['keys'])} | {spread(seen['frames'])} | {work:.1f} |")


async def measure(chat):
    page, start = chat.page, time.perf_counter()
    await page.goto("/#/chat/long")
    await page.locator(".reply").last.wait_for()
    print(f"The session opens in {time.perf_counter() - start:.2f} s.")
    while await page.locator("article").count() < MESSAGES:
        await page.locator(".scroller").evaluate("box => box.scrollTop = box.scrollTop ? 0 : 9000")
        await asyncio.sleep(0.3)
    await chat.button("Go to the end").click()
    await page.evaluate(WATCH)

    print("In milliseconds. Three figures are the median, the 95th percentile and the worst.\n")
    print("| | Key to paint | Between frames | Main thread's work in a frame |\n|---|---|---|---|")
    await chat.box.focus()
    async with measured(page, "Typing"):
        await page.keyboard.type(SENTENCE * 2, delay=50)
    await page.mouse.move(700, 300)
    async with measured(page, "Scrolling"):
        for _ in range(200):
            await page.mouse.wheel(0, -240)
    for prompt, (field, text) in STREAMS.items():
        await chat.send(prompt)
        await chat.button("Stop").wait_for()
        async with measured(page, f"Typing during: {prompt}"):
            while not await page.evaluate("!!document.querySelector('.reply:last-child .again')"):
                await page.keyboard.type("word ", delay=50)
        shown = page.locator(".reply").last.locator(".prose" if field == "content" else ".thought")
        assert (await shown.text_content()).count("remainder") >= text.count("remainder")


async def main():
    app = web.Application(client_max_size=2**26)
    app.router.add_post("/v1/chat/completions", provider)
    async with TestServer(app) as upstream:
        box = {"type": "openai-compatible", "base_url": str(upstream.make_url("/v1")), "discover": False}
        with (
            tempfile.TemporaryDirectory() as folder,
            Gateway({"model": "box/m", "providers": {"box": box}}, folder) as gateway,
        ):
            await asyncio.to_thread(fill, gateway)
            async with WebDriver(gateway.url) as chat:
                await measure(chat)


if __name__ == "__main__":
    asyncio.run(main())
