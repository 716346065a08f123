"""Tells a slash command from a message, once, for every front end."""

import re

from msgspec import Struct

from ponder.core.errors import InvalidArgument, did_you_mean, quoted

_LONGEST_COMMAND = 1000
_COMMAND = re.compile(r"(/+)([A-Za-z][\w-]*)(?:[^\S\n]+([^\n]*))?")


class Command(Struct, frozen=True):
    name: str
    usage: str
    summary: str
    aliases: tuple[str, ...] = ()
    arguments: tuple[str, ...] = ()  # for completion


class Invocation(Struct, frozen=True):
    name: str  # never an alias
    argument: str = ""


COMMANDS = (
    Command("effort", "/effort [VALUE|reset|save]", "Show or set the effort", ("thinking", "think")),
    Command("model", "/model [NAME|reset|save]", "Show or change the model"),
    Command("agent", "/agent [NAME|reset]", "Show or change the agent"),
    Command("verbose", "/verbose [thinking on|off]", "Show or hide the thinking in replies"),
    Command("context", "/context", "Show the model, effort and context in use"),
    Command("new", "/new", "Start a new session with the same settings"),
    Command("help", "/help", "List the commands"),
)
_NAMED = {name: command for command in COMMANDS for name in (command.name, *command.aliases)}


def parse(text: str) -> Invocation | str:
    """The command that was typed, or else the message to send."""
    typed = _COMMAND.fullmatch(text.strip()) if len(text) <= _LONGEST_COMMAND else None
    if typed is None:
        return text
    slashes, word, argument = typed.groups("")
    if len(slashes) > 1:
        return text.replace("/", "", 1)
    if (command := _NAMED.get(word.lower())) is None:
        raise InvalidArgument(
            f"{quoted('/' + word)} is not a command.{did_you_mean('/' + word, (f'/{name}' for name in _NAMED))} "
            "/help lists them. To send this as a message, start it with //."
        )
    if argument and "[" not in command.usage:
        raise InvalidArgument(f"/{command.name} takes nothing after it, and got {quoted(argument)}.")
    return Invocation(command.name, " ".join(argument.split()))
