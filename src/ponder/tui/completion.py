"""What a command that is being typed could become."""

from collections.abc import Sequence
from typing import NamedTuple

from ponder.tui.files import paths_from
from ponder.tui.records import Command

_MOST = 200


class Completion(NamedTuple):
    line: str
    label: str
    about: str = ""


def completions(typed: str, commands: Sequence[Command]) -> list[Completion]:
    if not typed.startswith("/") or "\n" in typed:
        return []
    word, space, argument = typed[1:].partition(" ")
    word = word.lower()
    if not space:
        named = ((each, _name_from(word, each)) for each in commands)
        return [
            Completion(f"/{name}{' ' * (' ' in each.usage)}", each.usage.replace(each.name, name, 1), each.summary)
            for each, name in named
            if name
        ]
    command = next((each for each in commands if word in (each.name, *each.aliases)), None)
    if command is None:
        return []
    if command.name == "attach":
        values = paths_from(argument)
    else:
        values = [value for value in command.arguments if value.lower().startswith(argument.lower())]
    return [Completion(f"/{word} {value}", value) for value in values[:_MOST] if value != argument]


def _name_from(start: str, command: Command) -> str | None:
    return next((name for name in (command.name, *command.aliases) if name.startswith(start)), None)
