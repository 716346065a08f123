"""`ponder ask`."""

import sys
from contextlib import aclosing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ponder.cli.options import budget_option, config_option, effort_option, model_option, strict_option
from ponder.core.errors import InvalidArgument, TooLarge
from ponder.core.levels import Effort

if TYPE_CHECKING:
    from ponder.cli.answer import Answer
    from ponder.runtime.runtime import Runtime

_MOST_PROMPT_BYTES = 16 * 2**20


@click.command()
@config_option
@model_option
@effort_option
@budget_option
@strict_option
@click.option("--max-tokens", type=click.IntRange(1, 10_000_000), metavar="TOKENS", help="A cap on the whole reply.")
@click.option("--json", "as_json", is_flag=True, help="Print one object: the answer, the thinking and the receipt.")
@click.argument("prompt", nargs=-1)
def command(
    config: Path | None,
    model: str | None,
    effort: Effort | None,
    budget: int | None,
    strict: bool,
    max_tokens: int | None,
    as_json: bool,
    prompt: tuple[str, ...],
) -> None:
    """Stream one answer to standard output, and its thinking and receipt to standard error.

    Without PROMPT, or in the place of a `-`, the prompt is read from standard input.
    """
    from ponder.cli.answer import JsonAnswer, StreamedAnswer
    from ponder.cli.local import acting_user, with_runtime
    from ponder.core.messages import Message, Request, Text
    from ponder.routing.order import Order

    text = _prompt(prompt)

    async def ask(runtime: "Runtime") -> None:
        order = Order(
            model=model, user=acting_user(runtime), effort=effort, budget=budget, strict=strict, default="auto"
        )
        order = runtime.router.settle(order)
        agent = runtime.config.agents.get(order.agent or "")
        system = [Message("system", (Text(agent.system),))] if agent and agent.system else []
        shown = ((agent and agent.thinking_content) or runtime.config.thinking_content).capture
        request = Request(
            messages=(*system, Message("user", (Text(text),))), max_tokens=max_tokens, wants_thinking_text=shown
        )
        answer: Answer = JsonAnswer(shown) if as_json else StreamedAnswer(shown)
        with answer:
            async with aclosing(runtime.ask(order, request)) as items:
                async for item in items:
                    answer.add(item)

    with_runtime(config, ask)


def _prompt(words: tuple[str, ...]) -> str:
    if not words and sys.stdin.isatty():
        raise InvalidArgument('There is no prompt. Give one, as in: ponder ask "Why is the sky blue?"')
    piped = _piped() if not words or "-" in words else ""
    text = " ".join(f"\n\n{piped}\n\n" if word == "-" else word for word in words or ("-",)).strip()
    if not text:
        raise InvalidArgument("The prompt is empty. Give it as an argument, or on standard input.")
    return text.encode(errors="replace").decode()  # an argument may hold bytes that are no text


def _piped() -> str:
    data = sys.stdin.buffer.read(_MOST_PROMPT_BYTES + 1)
    if len(data) > _MOST_PROMPT_BYTES:
        raise TooLarge(f"Standard input is larger than {_MOST_PROMPT_BYTES // 2**20} MiB. Send a part of it.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidArgument(f"Standard input is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from None
