"""An SDK's request, and the one that goes to the provider in its place."""

import httpx2

from ponder.call.draft import Draft
from ponder.core.errors import InvalidArgument
from ponder.core.profile import Dialect
from ponder.core.target import key_header
from ponder.wire.registry import CLIENTS

_ROUTES: dict[Dialect, str] = {"chat": "/chat/completions", "responses": "/responses", "messages": "/messages"}
_KEY_HEADERS = ("x-api-key", "api-key", "authorization")
_OPENAI_APIS = {"chat", "responses"}


def dialect_of(request: httpx2.Request) -> Dialect | None:
    """None for a request that is no model call."""
    path = request.url.path
    dialect = next((dialect for dialect, route in _ROUTES.items() if path.endswith(route)), None)
    # OpenAI's threads have a route that ends in /messages too.
    if request.method != "POST" or (dialect == "messages" and not path.endswith("/v1/messages")):
        return None
    return dialect


def base_url_of(request: httpx2.Request, client: Dialect) -> str:
    return str(request.url.copy_with(query=None, fragment=None, userinfo=b"")).removesuffix(_ROUTES[client])


def key_of(request: httpx2.Request) -> str:
    offered = (request.headers.get(name, "").removeprefix("Bearer ").strip() for name in _KEY_HEADERS)
    return next(filter(None, offered), "")


def check_unsigned(request: httpx2.Request) -> None:
    if request.headers.get("authorization", "").startswith("AWS4-"):
        raise InvalidArgument(
            "The SDK has signed this request's body, so ponder cannot set the effort in it. Use a bearer key, pass "
            "`ponder.plan(...).kwargs` on a client without ponder, or call through `ponder serve`."
        )


def outgoing(request: httpx2.Request, client: Dialect, draft: Draft, body: bytes) -> httpx2.Request:
    headers, url, target = httpx2.Headers(request.headers), request.url, draft.target
    dropped = ["content-length", "transfer-encoding", *(name for name in headers if name.startswith("ponder-"))]
    added = draft.headers
    if target.dialect != client:
        url = httpx2.URL(draft.url)
        dropped += CLIENTS[client].LAYOUT.forwarded_headers
        if {client, target.dialect} == _OPENAI_APIS:
            url = url.copy_with(query=request.url.query or None)
        elif key := key_of(request):
            dropped += _KEY_HEADERS
            added = added | key_header(target.provider.auth, key)
    for name in dropped:
        headers.pop(name, None)
    headers.update(added)
    return httpx2.Request("POST", url, headers=headers, content=body, extensions=request.extensions)
