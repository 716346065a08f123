"""Prints the reply of `ponder ask`."""

import os
import sys
from contextlib import AbstractContextManager

import click
import msgspec

from ponder.core.errors import PonderError
from ponder.core.events import Ending, Event, TextDelta, ThinkingDelta, ThinkingEnd, Transcript
from ponder.core.hidden import PLACEHOLDERS, Hidden, why_hidden
from ponder.core.receipt import Receipt
from ponder.core.terminal import plain


class Answer(AbstractContextManager["Answer"]):
    def __init__(self, shows_thinking: bool) -> None:
        self._shows_thinking = shows_thinking
        self._receipt: Receipt | None = None
        self._hidden: Hidden | None = None
        self._thinking_shown = False

    def add(self, item: Event | Ending | Receipt) -> None:
        if isinstance(item, Receipt):
            self._receipt = item
        elif isinstance(item, ThinkingDelta | ThinkingEnd):
            if self._shows_thinking:
                self._add_thinking(item)
        else:
            self._show_placeholder()
            if not isinstance(item, Ending):
                self._show(item)

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._close(error.receipt if isinstance(error, PonderError) else self._receipt)

    def _add_thinking(self, event: ThinkingDelta | ThinkingEnd) -> None:
        self._thinking_shown |= isinstance(event, ThinkingDelta)
        self._hidden = None if self._thinking_shown or isinstance(event, ThinkingDelta) else why_hidden(event)
        self._show(event)

    def _show_placeholder(self) -> None:
        """Once, and only when the thinking is over, since a later part of it may still bring text."""
        if self._hidden and not self._thinking_shown:
            self._thinking_shown = True
            self._show(ThinkingDelta(PLACEHOLDERS[self._hidden]))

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
            thinking = {"thinking": message.thinking, "thinking_hidden": self._hidden is not None}
            print_json({"answer": message.text, **thinking, "receipt": receipt.to_dict()})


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
        lines = ["  ".join(filter(None, (receipt.badge, receipt.tokens, took, receipt.model)))]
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
