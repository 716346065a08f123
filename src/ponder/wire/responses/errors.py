"""Failures, as a Responses client reads them."""

from ponder.core.errors import Failure
from ponder.core.paths import JsonObject
from ponder.wire.frames import sse

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_FINAL_CODES = ("context_length_exceeded", "insufficient_quota")


def error_body(failure: Failure) -> JsonObject:
    kind = _TYPES.get(failure.status, "invalid_request_error" if failure.status < 500 else "server_error")
    return {"error": {"message": failure.message, "type": kind, "param": None, "code": failure.code}}


def error_event(failure: Failure, sequence_number: int) -> bytes:
    """The published type is flat, while the SDK raises only for a nested `error`, so the event has both."""
    error = error_body(failure)["error"] | {"code": failure.code or _code(failure)}
    return sse({**error, "type": "error", "error": error, "sequence_number": sequence_number}, "error")


def failed_event(response: JsonObject, failure: Failure, sequence_number: int) -> bytes:
    failed = response | {"status": "failed", "error": {"code": _code(failure), "message": failure.message}}
    return sse({"type": "response.failed", "response": failed, "sequence_number": sequence_number}, "response.failed")


def _code(failure: Failure) -> str:
    """Codex decides by this code whether to try again."""
    if failure.code in _FINAL_CODES:
        return failure.code
    if failure.status == 429:
        return "rate_limit_exceeded"
    return "invalid_prompt" if failure.status < 500 and failure.status != 408 else "server_error"
