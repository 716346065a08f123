"""Errors, as a Chat client reads them."""

from ponder.core.errors import Failure
from ponder.core.paths import JsonObject

_TYPES = {401: "authentication_error", 403: "permission_error", 404: "not_found_error", 429: "rate_limit_error"}


def error_body(failure: Failure) -> JsonObject:
    kind = _TYPES.get(failure.status, "invalid_request_error" if failure.status < 500 else "server_error")
    return {"error": {"message": failure.message, "type": kind, "param": None, "code": failure.code}}
