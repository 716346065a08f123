"""The route table, its OpenAPI document and its manual. `setting.User` holds every reply against the document."""

import re
from pathlib import Path

from openapi_spec_validator import validate

from ponder.server.api.app import ENDPOINTS
from tests.api.setting import USER
from tests.support.sessions import ok, refusal

DOCS = Path(__file__).parents[2] / "docs"
OF_THE_PAGE = {"/", "/static/{name:path}", "/api/markdown"}
ROUTES = {(each.method, each.path) for each in ENDPOINTS if each.path not in OF_THE_PAGE}


def test_the_served_document_is_valid_and_has_exactly_the_routes_that_answer(site, ana):
    document = ok(site.http.get("/api/openapi.json"))
    validate(document)
    described = {
        (method.upper(), path): each for path, item in document["paths"].items() for method, each in item.items()
    }
    assert described.keys() == ROUTES
    assert all(operation["description"].strip() for operation in described.values())
    for path, item in document["paths"].items():
        response = ana.http.request("TRACE", re.sub(r"{\w+}", "x", path))
        assert ok(response, 405)["error"]["code"] == "method_not_allowed"
        assert set(response.headers["allow"].lower().split(", ")) - {"head"} == item.keys()


def test_the_manual_names_every_route():
    manual = "".join((DOCS / page).read_text(encoding="utf-8") for page in ("api.md", "sessions.md"))
    spelt = {path: (path, path.replace("/api/sessions/{id}", "…")) for _, path in ROUTES}
    assert [path for path, forms in spelt.items() if not any(form in manual for form in forms)] == []


def test_a_wrong_route_or_query_is_refused_by_name(ana):
    assert "/api/openapi.json" in refusal(ana.http.get(f"{USER}/"), 404)
    assert "Did you mean 'limit'" in refusal(ana.http.get("/api/receipts?limt=5"))
    for query in ("limit=0", "limit=1001", "limit=many", "before=-1", f"before={2**70}", "limit="):
        assert query.partition("=")[0] in refusal(ana.http.get(f"/api/receipts?{query}"))


def test_no_odd_name_or_query_is_a_fault_of_the_server(ana):
    odd = ("%00", "%ff%fe", "%ed%a0%80", "%0d%0ax:y", "a%2Fb", "'%20OR%201=1--", "%F0%9F%A7%A0" * 250, "nan", "1e999")
    for endpoint in (each for each in ENDPOINTS if not each.path.endswith("receipts/events")):
        query = endpoint.types.get("query")
        for text in odd:
            filled = re.sub(r"{agent}", "coder", endpoint.path)
            paths = [re.sub(r"{[\w:]+}", text, filled)] if "{" in filled else []
            paths += [
                f"{re.sub(r'{[a-z:]+}', 'x', filled)}?{name}={text}" for name in getattr(query, "__struct_fields__", ())
            ]
            for path in paths:
                status = ana.http.request(endpoint.method, path, json={"effort": "low"} if "routing" in path else {})
                assert status.status_code < 500, (endpoint.method, path, status.text)
