"""A session's messages, kept up to date by its events."""

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ponder.tui.records import Event, Header, Meta, OpenSession, Question, Reply, Session, Thinking


class Aside(Struct, eq=False):
    """A command and its answer. It stands between the messages, in this terminal only."""

    typed: str
    text: str


Entry = Question | Reply | Aside


class Conversation:
    """An entry is replaced and never changed, so that what was drawn of it can be kept by its identity."""

    def __init__(self, opened: OpenSession) -> None:
        self.session: Session = opened
        self.cursor = opened.cursor
        self.entries: list[Entry] = [*opened.messages]
        self._places = {message.position: place for place, message in enumerate(opened.messages)}

    @property
    def replies(self) -> list[Reply]:
        return [entry for entry in self.entries if isinstance(entry, Reply)]

    @property
    def last_reply(self) -> Reply | None:
        return next((entry for entry in reversed(self.entries) if isinstance(entry, Reply)), None)

    @property
    def running(self) -> Reply | None:
        reply = self.last_reply
        return reply if reply and reply.status == "running" else None

    @property
    def header(self) -> Header:
        reply = self.running
        if reply and not reply.text and reply.header and reply.header.state == "thinking":
            return reply.header
        return self.session.state.header

    def apply(self, event: Event) -> None:
        if event.name == "session":
            self.session = msgspec.convert(event.data, Session)
        elif event.name == "message":
            self._put(msgspec.convert(event.data, Question | Reply))
        elif (reply := self.running) and reply.turn == event.data.get("turn"):
            self._put(_grown(reply, event))

    def _put(self, message: Question | Reply) -> None:
        place = self._places.setdefault(message.position, len(self.entries))
        self.entries[place : place + 1] = [message]


def _grown(reply: Reply, event: Event) -> Reply:
    """The finals are passed over: the finished message comes right after them, and holds it all."""
    match event.name, event.data:
        case "chat", {"state": "delta", "text": text}:
            return replace(reply, text=reply.text + text)
        case "thinking", {"state": "delta", "text": text}:
            return replace(reply, thinking=Thinking((reply.thinking.text if reply.thinking else "") + text))
        case "agent", {"phase": "start", "header": header, "badge": badge}:
            return replace(reply, header=msgspec.convert(header, Header | None), badge=badge)
        case "engine_meta", {"kind": kind, "text": text, "badge": badge}:
            return replace(reply, meta=[*reply.meta, Meta(kind, text)], badge=badge)
    return reply
