"""The page's files as the server hands them out."""

import pytest


def test_the_page_has_a_strict_policy(gateway):
    reply = gateway.http.get("/")
    policy = dict(part.strip().split(" ", 1) for part in reply.headers["content-security-policy"].split(";"))
    assert policy["default-src"] == policy["frame-ancestors"] == policy["base-uri"] == "'none'"
    assert policy["script-src"] == policy["style-src"] == policy["connect-src"] == "'self'"
    assert policy["img-src"] == "'self' blob:"
    assert reply.headers["content-type"].startswith("text/html")


def test_a_file_that_the_browser_has_is_not_sent_again(gateway):
    first = gateway.http.get("/static/main.js")
    assert first.headers["content-type"].startswith("text/javascript")
    again = gateway.http.get("/static/main.js", headers={"if-none-match": first.headers["etag"]})
    assert (again.status_code, again.content) == (304, b"")


@pytest.mark.parametrize("name", ["missing.js", "css", "..%2Fpage.py", "%2E%2E/page.py", "main.js%00"])
def test_only_the_pages_own_files_are_served(gateway, name):
    assert gateway.http.get(f"/static/{name}").status_code == 404


def test_markdown_past_the_limit_is_refused(gateway):
    assert gateway.http.post("/api/markdown", json={"texts": ["a"] * 101}).status_code == 400
    assert gateway.http.post("/api/markdown", json={"texts": ["a" * 1_100_000]}).status_code == 413
