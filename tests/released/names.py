"""Every public name of this version, one to a line."""

import inspect
import typing

import click
import msgspec

import ponder
from ponder.cli.main import COMMANDS, cli
from ponder.config.schema import Config
from ponder.server.api.app import ENDPOINTS
from ponder.server.app import CALLS

GATEWAY = ("POST /v1/messages/count_tokens", "GET /v1/models", "GET /healthz", "GET /metrics")


def public_names():
    receipt = (f"receipt {field}" for field in ponder.Receipt(model="").to_dict())
    return sorted({*_python(), *_commands(), *(f"config {key}" for key in _keys(Config)), *_routes(), *receipt})


def _python():
    for name in ponder.__all__:
        yield f"python {name}"
        if inspect.isclass(value := getattr(ponder, name)):
            yield from (f"python {name}.{member}" for member in vars(value) if not member.startswith("_"))
            continue
        for place, each in enumerate(inspect.signature(value).parameters.values()):
            yield f"python {name}({each.name})"
            if each.kind is each.POSITIONAL_OR_KEYWORD:
                yield f"python {name}({each.name}) at {place}"
            if each.default is not each.empty:
                yield f"python {name}({each.name}) is optional"


def _commands():
    for name in COMMANDS:
        yield f"command {name}"
        options = (each for each in cli.get_command(click.Context(cli), name).params if isinstance(each, click.Option))
        yield from (f"command {name} {flag}" for each in options for flag in (*each.opts, *each.secondary_opts))


def _keys(kind, path=""):
    if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        for field in msgspec.structs.fields(kind):
            yield path + field.encode_name
            yield from _keys(field.type, f"{path}{field.encode_name}.")
    for member in typing.get_args(kind):
        yield from _keys(member, f"{path}*." if typing.get_origin(kind) is dict else path)


def _routes():
    yield from (f"route {route}" for route in (*GATEWAY, *(f"POST {path}" for path in CALLS)))
    for endpoint in (each for each in ENDPOINTS if each.documented):
        yield (route := f"route {endpoint.method} {endpoint.path}")
        for part in ("query", "body"):
            yield from (f"{route} {part} {key}" for key in _keys(endpoint.types.get(part)))
