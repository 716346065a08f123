"""What the scenarios may do with a chat, and see of it. Each front end has a driver that fills this in.

A driver acts as a person does, with keys and clicks, and reads what is drawn. It never calls the API. An action
returns once it is made, not once it has taken effect: the scenarios wait for that with `until`.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass

PATIENCE = 30


@dataclass(frozen=True)
class Shown:
    """One reply, as drawn."""

    answer: str
    thinking: str  # with its placeholder or its mark; empty while it is hidden or folded
    footer: str  # the level, who chose it and the tokens


@dataclass(frozen=True)
class Option:
    text: str  # the label, then whatever stands beside it
    enabled: bool


@dataclass(frozen=True)
class Picker:
    text: str  # all of it, remarks included
    options: dict[str, Option]  # by effort; Default is `inherit`


class Driver(ABC):
    """`async with Driver(url, key) as chat` shows a new, empty chat that is ready for a message."""

    def __init__(self, url, key=None):
        self.url, self.key = url, key

    @abstractmethod
    async def __aenter__(self): ...

    @abstractmethod
    async def __aexit__(self, *_):
        """Fails if the front end raised, ran a script from a message, or asked another address for anything."""

    @abstractmethod
    async def type(self, text):
        """Replaces the draft."""

    @abstractmethod
    async def enter(self): ...

    @abstractmethod
    async def attach(self, path): ...

    @abstractmethod
    async def stop(self): ...

    @abstractmethod
    async def retry(self): ...

    @abstractmethod
    async def show_thinking(self):
        """Makes thinking visible in every reply, live and finished. Does nothing where it already is."""

    @abstractmethod
    async def pick_effort(self, effort): ...

    @abstractmethod
    async def pick_model(self, name):
        """`name` is `provider/model`."""

    @abstractmethod
    async def pick_agent(self, name): ...

    @abstractmethod
    async def new_session(self): ...

    @abstractmethod
    async def open_session(self, title): ...

    @abstractmethod
    async def draft(self) -> str: ...

    @abstractmethod
    async def header(self) -> str:
        """With the model and the level."""

    @abstractmethod
    async def header_is_yellow(self) -> bool: ...

    @abstractmethod
    async def text(self) -> str:
        """Everything that is shown: the conversation, notices, errors and the state of the connection."""

    @abstractmethod
    async def replies(self) -> list[Shown]: ...

    @abstractmethod
    async def code_colours(self) -> int:
        """How many colours the text of the last block of code has."""

    @abstractmethod
    async def effort_picker(self) -> Picker:
        """Opens the picker, reads it and closes it."""

    @abstractmethod
    async def session_list(self) -> str:
        """Opens the list, reads it and closes it."""

    @abstractmethod
    async def receipt(self) -> str:
        """Opens the last reply's whole receipt in one step, reads it and closes it."""

    async def send(self, text):
        await self.type(text)
        await self.enter()

    async def last(self):
        replies = await self.replies()
        return replies[-1] if replies else Shown("", "", "")

    async def ask(self, text):
        """Sends a message and returns its finished reply."""
        before = len(await self.replies())
        await self.send(text)
        return (await until(self.replies, lambda shown: len(shown) > before and "↓" in shown[-1].footer))[-1]


async def until(read, wanted):
    """Reads until the value contains `wanted`, or satisfies it if it is a function, and returns that value."""
    deadline = time.monotonic() + PATIENCE
    while True:
        value = read()
        value = await value if asyncio.iscoroutine(value) else value
        if wanted(value) if callable(wanted) else wanted in value:
            return value
        assert time.monotonic() < deadline, f"waited for {wanted!r}, and last saw:\n{value}"
        await asyncio.sleep(0.05)
