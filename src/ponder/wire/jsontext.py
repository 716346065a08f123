"""JSON through msgspec, and through `json` for the texts that msgspec refuses and providers take."""

import json
from typing import Any

import msgspec

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode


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
