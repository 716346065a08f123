"""JSON through msgspec, and through `json` for the texts that msgspec refuses and providers take."""

import json
from typing import Any

import msgspec

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_WORTH_COPYING_BYTES = 8192


def loads(data: bytes | str) -> Any:
    """Raises ValueError for a text that is not JSON, or is nested too deeply to read."""
    try:
        try:
            return _decode(data)
        except (msgspec.DecodeError, UnicodeError):
            # A lone surrogate, as a cut emoji leaves it, or NaN.
            return json.loads(data)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def dumps(value: object) -> bytes:
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return json.dumps(value, separators=(",", ":"), default=msgspec.to_builtins).encode()


def dumps_changed(changed: dict[str, Any], original: dict[str, Any], text: bytes) -> bytes:
    """As `dumps`, but copies the unchanged lists from `text`, which `original` was read from: a third of the time."""
    if len(text) < _WORTH_COPYING_BYTES:
        return dumps(changed)
    same = [key for key, value in changed.items() if type(value) is list and value is original.get(key)]
    try:
        members = _members(text) if same else {}
        return _encode(changed | {key: members[key] for key in same})
    except (msgspec.DecodeError, UnicodeError):
        return dumps(changed)
