"""No key reaches a log, a receipt, an error, a metric, an export or the database."""

import logging

from sqlalchemy import make_url

from ponder.server.api.app import ENDPOINTS
from tests.api.setting import KEYS
from tests.support.fakes import KEY, Raw, Reply
from tests.support.sessions import Chat
from tests.support.stores import stored_rows

IN_A_HEADER, PASSWORD = "proxy-secret-0123456789", "hunter2-0123456789"


def test_keys_that_a_provider_echoes_appear_nowhere(start, database_url, fake, caplog):
    caplog.set_level(logging.DEBUG)
    providers = {"proxied": fake.provider("chat", "proxied", headers={"Proxy-Auth": f"Bearer {IN_A_HEADER}"})}
    database = database_url and make_url(database_url).set(password=PASSWORD).render_as_string(hide_password=False)
    site = start(providers=providers, database=database, fallback=["box/deep"])
    ana, said = site.ana, f"Keys {KEY} and {IN_A_HEADER} are not allowed"
    chat = Chat.create(ana, id="s", model="proxied/m", effort="high")
    echoes = [
        Raw({"error": {"message": f"{said}."}}, 401),
        Raw({"error": {"message": f"{said} so fast."}}, 429),
        Raw({"error": {"message": f"{said}: reasoning_effort must be one of 'low', 'medium'."}}, 400),
        Reply("Before after", fault="error", error=said),
    ]
    shown = []
    for echo in echoes:
        fake.play(echo)
        shown.append(repr(chat.turn("Why?")))
        fake.play(echo)
        response = ana.send("proxied/other", effort="high", body={"stream": True})
        shown.append(f"{response.text} {response.headers}")
    assert all("are not allowed" in text for text in shown[:4] + shown[6:])
    shown.append(site.http.get("/api/me", headers={"x-api-key": KEYS["bob"] + "x"}).text)

    paths = [each.path.replace("sessions/{id}", "sessions/s") for each in ENDPOINTS if each.method == "GET"]
    paths = [path for path in paths if "{" not in path and not path.endswith(("/events", "/detail"))]
    paths += ["/metrics", "/healthz", "/api/sessions/s/export?format=json", "/api/models/detail?model=proxied/m"]
    shown += [ana.http.get(path).raise_for_status().text for path in paths]
    site.stop()
    shown += [repr(stored_rows(database_url, site.home)), caplog.text]
    for secret in (KEY, IN_A_HEADER, PASSWORD, *KEYS.values()):
        assert [text[:200] for text in shown if secret in text] == []
