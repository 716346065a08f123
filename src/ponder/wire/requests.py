"""A client's request as it arrives, for the gateway and the library alike."""

import gc

from ponder.core.errors import InvalidArgument, quoted
from ponder.core.paths import JsonObject
from ponder.wire.jsontext import loads

MOST_DEPTH = 200


def request_object(data: bytes) -> JsonObject:
    try:
        body = loads(data)
    except ValueError as error:
        raise InvalidArgument(f"The body is not valid JSON: {error}. Send one JSON object, in UTF-8.") from None
    if not isinstance(body, dict):
        raise InvalidArgument(f"The body must be a JSON object, and is {quoted(body)}.")
    if _is_too_deep(body):
        raise InvalidArgument(f"The body is nested too deeply. ponder takes {MOST_DEPTH} levels at most.")
    return body


def model_in(body: JsonObject) -> str:
    """Empty where the request leaves the model to the config."""
    model = body.get("model")
    if model is None or isinstance(model, str):
        return model or ""
    raise InvalidArgument(f'model: {quoted(model)} is not a name. Give a text, such as "ollama/qwen3.8".')


def _is_too_deep(body: JsonObject) -> bool:
    level: list[object] = [body]
    for _ in range(MOST_DEPTH + 1):  # noqa: SIM110
        # The members of every list and object of one level, at the speed of C.
        if not (level := gc.get_referents(*level)):
            return False
    return True
