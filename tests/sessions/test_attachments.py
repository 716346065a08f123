"""Files that go with a message."""

import base64

import pytest

from tests.support.fakes import Raw
from tests.support.models import every_upstream, known
from tests.support.sessions import refusal

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
PDF = b"%PDF-1.4\n%%EOF"
NOTE = "Café: the code word is heron."


def upload(name, content):
    return {"name": name, "data": base64.b64encode(content).decode()}


@every_upstream
def test_an_image_and_a_text_file_reach_every_upstream_on_this_turn_and_the_next(new_chat, fake, upstream):
    chat = new_chat(model=known(upstream))
    files = [upload("dot.png", PNG), upload("notes.txt", NOTE.encode())]
    assert chat.ask("Look", attachments=files)["status"] == chat.ask("Again")["status"] == "done"
    for seen in fake.requests:
        assert [files[0]["data"] in piece.value for piece in seen.of("image")] == [True]
        assert b"notes.txt" in seen.raw
        assert b"heron" in seen.raw or files[1]["data"].encode() in seen.raw


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_text_file_reads_the_same_however_it_was_saved(chat, fake, encoding):
    chat.ask("", attachments=[upload("NOTES.TXT", NOTE.encode(encoding))])
    assert fake.last.text().split() == f"Attached file: NOTES.TXT {NOTE}".split()
    assert chat.read()["title"] == "NOTES.TXT"


def test_a_file_is_told_by_its_content_and_comes_back_as_a_download(new_chat, fake):
    chat = new_chat(model=known("messages"))
    files = [upload("C:\\Users\\me\\dot.txt", PNG), upload("paper", PDF), upload("../a\x1b[2J.html", b"<script>")]
    chat.ask("Look", attachments=files)
    assert [(file["name"], file["media_type"]) for file in chat.read()["messages"][0]["attachments"]] == [
        ("dot.txt", "image/png"),
        ("paper", "application/pdf"),
        ("a.html", "text/plain"),
    ]
    assert files[1]["data"] in [piece.value for piece in fake.last.of("document")]
    fetched = [chat.request("GET", f"/messages/0/attachments/{index}") for index in range(3)]
    assert [response.content for response in fetched] == [PNG, PDF, b"<script>"]
    assert fetched[2].headers["content-disposition"].startswith("attachment")
    for route in ("0/attachments/3", "1/attachments/0", "9/attachments/0", "x/attachments/-1"):
        assert "attachment" in refusal(chat.request("GET", f"/messages/{route}"), 404)


def test_a_file_raises_auto(new_chat):
    question = "What does the second paragraph of the letter say"
    assert new_chat().ask(question, attachments=[upload("dot.png", PNG)])["badge"] == "auto·high"


def test_an_image_that_the_model_refuses_does_not_end_the_session(chat, fake):
    fake.play(Raw({"error": {"message": "This model takes no images."}}, 400))
    assert chat.ask("Look", attachments=[upload("dot.png", PNG)])["status"] == "error"
    assert chat.ask("Never mind")["status"] == "done"
    assert fake.last.of("image") == []


@pytest.mark.parametrize(
    ("text", "files", "status", "words"),
    [
        ("Look", lambda: [{"name": "a.png", "data": "not base64!"}], 400, "not base64"),
        ("Look", lambda: [upload("empty.txt", b"")], 400, "is empty"),
        ("Look", lambda: [upload("a.zip", b"PK\x03\x04\0\0")], 400, "cannot be attached"),
        ("Look", lambda: [upload("a.txt", b"a")] * 11, 413, "takes 10"),
        ("Look", lambda: [upload("a.txt", b"a" * 10_000_001)] * 2, 413, "20,000,000"),
        ("/help", lambda: [upload("a.txt", b"a")], 400, "takes no attachments"),
    ],
    ids=["base64", "empty", "binary", "many", "large", "command"],
)
def test_a_bad_file_is_refused_and_nothing_is_stored(chat, fake, text, files, status, words):
    assert words in refusal(chat.post(text, attachments=files()), status)
    assert (chat.read()["messages"], fake.requests) == ([], [])
