"""Prints the reply of `ponder ask`."""

import os
import sys
from contextlib import AbstractContextManager

import click
import msgspec

from ponder.core.errors import PonderError
from ponder.core.events import Ending, Event, TextDelta, ThinkingDelta, Transcript
from ponder.core.receipt import Receipt
from ponder.core.terminal import plain


class Answer(AbstractContextManager["Answer"]):
    def __init__(self, shows_thinking: bool) -> None:
        self._shows_thinking = shows_thinking
        self._receipt: Receipt | None = None

    def add(self, item: Event | Ending | Receipt) -> None:
        if isinstance(item, Receipt):
            self._receipt = item
        elif not isinstance(item, Ending) and (self._shows_thinking or not isinstance(item, ThinkingDelta)):
            self._show(item)

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._close(error.receipt if isinstance(error, PonderError) else self._receipt)

    def _show(self, event: Event) -> None:
        raise NotImplementedError

    def _close(self, receipt: Receipt | None) -> None:
        raise NotImplementedError


class JsonAnswer(Answer):
    def __init__(self, shows_thinking: bool) -> None:
        super().__init__(shows_thinking)
        self._transcript = Transcript()

    def _show(self, event: Event) -> None:
        self._transcript.add(event)

    def _close(self, receipt: Receipt | None) -> None:
        if receipt:
            message = self._transcript.message()
            print_json({"answer": message.text, "thinking": message.thinking, "receipt": receipt.to_dict()})


class StreamedAnswer(Answer):
    def __init__(self, shows_thinking: bool) -> None:
        super().__init__(shows_thinking)
        self._open_line: type[Event] | None = None  # what the unfinished line holds
        self._answering = False

    def _show(self, event: Event) -> None:
        if isinstance(event, ThinkingDelta):
            self._write(ThinkingDelta, plain(event.text))
        elif isinstance(event, TextDelta) and (text := event.text if self._answering else event.text.lstrip("\n")):
            self._answering = True
            self._write(TextDelta, plain(text))

    def _write(self, kind: type[Event], text: str) -> None:
        if not text:
            return
        if self._open_line is not kind:
            self._end_line()
        self._open_line = None if text.endswith("\n") else kind
        click.echo(text if kind is TextDelta else _dim(text), nl=False, err=kind is not TextDelta)

    def _end_line(self) -> None:
        if self._open_line:
            click.echo(err=self._open_line is not TextDelta)
        self._open_line = None

    def _close(self, receipt: Receipt | None) -> None:
        self._end_line()
        if receipt is None or (receipt.outcome != "ok" and not receipt.notes):
            return
        took = f"{receipt.seconds:.1f} s" if receipt.seconds is not None else ""
        lines = ["  ".join(filter(None, (receipt.badge, receipt.tokens_text, took, receipt.model)))]
        lines += (f"  {note.text}" for note in receipt.notes)
        if receipt.stop_reason == "length":
            lines.append("  the reply was cut at the output cap")
        click.echo(_dim(plain("\n".join(lines))), err=True)


def print_json(value: object) -> None:
    """As UTF-8, whatever the terminal's encoding."""
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")
    sys.stdout.buffer.flush()


def _dim(text: str) -> str:
    return text if os.environ.get("NO_COLOR") else click.style(text, dim=True)
