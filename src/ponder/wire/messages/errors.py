"""Errors as a Messages client expects them."""

import re

from ponder.core.errors import Failure
from ponder.core.paths import JsonObject

_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    408: "timeout_error",
    409: "conflict_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
    529: "overloaded_error",
}
# Claude Code compacts its history on these words, and sheds features and changes model on any other 400.
_TOO_LONG = "prompt is too long"
_CONTEXT_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|maximum (context|prompt|model) length"
    r"|(exceeds?|exceeded|longer than|too large for) [\w' ]{0,40}context (length|window|size|limit)"
    r"|(input|prompt) (is )?too long|input token count .{0,40}exceeds|exceeded model token limit",
    re.IGNORECASE,
)


def error_body(failure: Failure) -> JsonObject:
    kind = _TYPES.get(failure.status, "invalid_request_error" if 400 <= failure.status < 500 else "api_error")
    message = failure.message
    if failure.status != 429 and _CONTEXT_OVERFLOW.search(f"{failure.code} {message}"):
        kind = "invalid_request_error"
        message = message if message.startswith(_TOO_LONG) else f"{_TOO_LONG}: {message}"
    error = {"type": kind, "message": message}
    return {"type": "error", "error": error | {"code": failure.code} if failure.code else error}
