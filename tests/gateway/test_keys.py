"""A provider's key goes to that provider and nowhere else, and so does a client's."""

import logging

import pytest

from tests.support.clients import API_ERRORS, CLIENT_KEY, PATHS, plain_request
from tests.support.fakes import KEY, Raw, Reply
from tests.support.models import every_client, every_upstream, known, streamed_and_not, wait_until

ANA = "ana-key-0123456789abcdef"


@every_upstream
@every_client
def test_the_provider_gets_its_own_key_and_nothing_of_the_client_s(fake, converse, client, upstream):
    fake.rules(key=KEY)
    converse(client, f"{upstream}/keyed").say(level="low", headers={"cookie": "session=private"})
    sent = str(dict(fake.last.headers)).lower()
    assert not any(word in sent for word in (CLIENT_KEY, "private", "ponder-effort"))
    assert KEY not in str(fake.last.query)


def test_a_secret_in_a_configured_header_is_hidden_too(fake, converse, own_gateway):
    headers = {"Helicone-Auth": "Bearer a-second-secret"}
    gateway = own_gateway(providers={"box": fake.provider("chat", "box", headers=headers)})
    fake.play(Raw({"error": {"message": "a-second-secret has expired"}}, 401))
    with pytest.raises(API_ERRORS, match=r"\[hidden\] has expired"):
        converse("chat", "box/m", via=gateway).say()


def test_a_key_that_a_provider_echoes_appears_nowhere(fake, converse, own_gateway, caplog):
    caplog.set_level(logging.DEBUG, "ponder")
    gateway = own_gateway()
    said = f"The key {KEY} is not allowed."
    echoes = [
        Raw({"error": {"message": said}}, 401),
        Raw(f"<html>{said}</html>", 502, "text/html"),
        Raw(f"data: {said}\n\n", content_type="text/event-stream"),
        Reply("Before after", fault="error", error=said),
    ]
    shown = []
    for client in PATHS:
        for upstream in ("chat", "responses", "messages"):
            for echo, stream in ((echo, stream) for echo in echoes for stream in (False, True)):
                fake.always(echo)
                talk = converse(client, known(upstream), via=gateway, stream=stream)
                with pytest.raises(API_ERRORS):
                    talk.say()
                assert KEY not in f"{talk.raw} {talk.response.headers}", (client, upstream, echo, stream)

    fake.reset()
    fake.play(Raw({"error": {"message": f"Key {KEY}: reasoning_effort must be one of 'low', 'medium'."}}, 400))
    talk = converse("chat", "box/m", via=gateway)
    assert talk.say(effort="high").receipt["attempts"] == 2
    wait_until(lambda: any(receipt.outcome == "ok" for receipt in gateway.receipts))
    shown += [talk.raw.decode(), caplog.text, gateway.http.get("/metrics").text]
    shown += [gateway.http.get(f"/api/receipts/{receipt.id}").raise_for_status().text for receipt in gateway.receipts]
    gateway.stop()
    shown += [path.read_text("latin-1") for path in gateway.home.iterdir() if path.is_file()]
    assert "is not allowed" in "".join(shown)
    assert [text[:200] for text in shown if KEY in text or CLIENT_KEY in text] == []


@pytest.mark.parametrize("status", [302, 307, 308])
@pytest.mark.parametrize("upstream", ["chat", "messages", "gemini"])
@every_client
@streamed_and_not
def test_a_redirect_is_neither_followed_nor_offered_to_the_client(fake, gateway, client, upstream, stream, status):
    fake.play(Raw(b"", status, headers={"location": f"{fake.url}/elsewhere/v1/chat/completions"}))
    response = gateway.http.post(PATHS[client], json=plain_request(client, known(upstream), stream=stream))
    assert (response.status_code, len(fake.requests), fake.lookups) == (502, 1, [])
    assert "location" not in response.headers
    assert "base_url" in response.json()["error"]["message"]


@pytest.mark.parametrize("upstream", ["gemini", "converse"])
def test_a_model_s_name_cannot_move_the_call_to_another_path(fake, gateway, upstream):
    gateway.http.post(PATHS["chat"], json=plain_request("chat", f"{upstream}/../../elsewhere/x?y=#z"))
    assert [(seen.provider, seen.query) for seen in fake.requests + fake.lookups] == [(upstream, {})]


def test_a_provider_s_cookie_is_not_kept(fake, converse):
    fake.play(Raw({"error": {"message": "No."}}, 403, headers={"set-cookie": "affinity=ana"}))
    talk = converse("chat", known("chat"))
    with pytest.raises(API_ERRORS):
        talk.say()
    assert "set-cookie" not in talk.response.headers
    talk.send()
    assert "cookie" not in fake.last.headers


def test_with_users_every_route_wants_one_of_their_keys(fake, own_gateway, caplog):
    gateway = own_gateway({"ANA": ANA}, users={"ana": {"key_env": "ANA"}})
    for client, path in PATHS.items():
        body = plain_request(client, known(client))
        for headers in ({}, {"authorization": f"Bearer {ANA}x"}, {"x-api-key": ""}):
            response = gateway.http.post(path, json=body, headers=headers)
            assert (response.status_code, response.json()["error"]["type"]) == (401, "authentication_error")
            assert ANA not in response.text + caplog.text
        assert not fake.requests
        for headers in ({"authorization": f"Bearer {ANA}"}, {"x-api-key": ANA}, {"api-key": ANA}):
            assert gateway.http.post(path, json=body, headers=headers).json()["ponder"]["user"] == "ana"
        fake.requests.clear()
    assert [gateway.http.get(path).status_code for path in ("/v1/models", "/metrics", "/healthz")] == [401, 401, 200]


@every_client
def test_the_start_of_a_key_is_hidden_where_a_quotation_is_cut(fake, own_gateway, client):
    key = "sk-proj-" + "0123456789abcdef" * 10
    gateway = own_gateway({"FAKE_KEY": key})
    fake.play(Raw(f"data: bad key {key}\n\n", content_type="text/event-stream"))
    said = gateway.http.post(PATHS[client], json=plain_request(client, known("chat"), stream=True)).text
    assert ("bad key [hidden]" in said, key[:12] in said) == (True, False)
