"""Ollama's own API, `/api/chat`, which streams one JSON object a line."""

from ponder.wire.ollama.encode_request import encode_request
from ponder.wire.ollama.layout import (
    LAYOUT,
    continuation,
    forces_tool,
    outline,
    route,
    with_placeholder_thinking,
    without_past_thinking,
    without_thinking_options,
)
from ponder.wire.ollama.reader import decode_reply, reader, splitter

__all__ = [
    "LAYOUT",
    "continuation",
    "decode_reply",
    "encode_request",
    "forces_tool",
    "outline",
    "reader",
    "route",
    "splitter",
    "with_placeholder_thinking",
    "without_past_thinking",
    "without_thinking_options",
]
