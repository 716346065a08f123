"""A client of one session's routes and events."""

import json
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import quote

_EVENTS = {"accept": "text/event-stream"}


@dataclass
class Event:
    name: str
    data: dict
    id: str | None

    @property
    def label(self):
        """`agent start`, `chat delta`, `message user`, `message done`."""
        detail = next((self.data[key] for key in ("phase", "state", "status", "role") if key in self.data), None)
        return f"{self.name} {detail}" if isinstance(detail, str) else self.name

    @property
    def ends_a_turn(self):
        return self.name == "message" and self.data.get("status", "running") != "running"


class Events(list):
    def all(self, label):
        return [event.data for event in self if event.label == label]

    def one(self, label):
        (data,) = self.all(label)
        return data

    def streamed(self, name):
        return "".join(delta["text"] for delta in self.all(f"{name} delta"))

    @property
    def reply(self):
        return next(event.data for event in reversed(self) if event.ends_a_turn)


class Stream:
    def __init__(self, response):
        assert response.status_code == 200, response.read()
        self._lines = response.iter_lines()

    def __iter__(self):
        fields = {}
        for line in self._lines:
            name, _, value = line.partition(": ")
            fields[name] = value
            if not line and "event" in fields:
                yield Event(fields["event"], json.loads(fields["data"]), fields.get("id"))
                fields = {}

    def until(self, wanted=lambda event: event.ends_a_turn):
        """The events up to one with this label, or that satisfies this function."""
        events = Events()
        for event in self:
            events.append(event)
            if wanted(event) if callable(wanted) else event.label == wanted:
                return events
        raise AssertionError(f"the stream ended after {[event.label for event in events]}")

    def through(self, name, text):
        """The events until the deltas have brought this text."""
        events = Events()
        while text not in events.streamed(name):
            events += self.until(f"{name} delta")
        return events


class Chat:
    def __init__(self, gateway, id):
        self.gateway, self.id, self.path = gateway, id, f"/api/sessions/{quote(id, safe='')}"

    @classmethod
    def create(cls, gateway, **wish):
        return cls(gateway, ok(gateway.http.post("/api/sessions", json=wish), 201)["id"])

    def on(self, gateway):
        return Chat(gateway, self.id)

    def request(self, method, route="", **options):
        return self.gateway.http.request(method, self.path + route, **options)

    def read(self, **query):
        return ok(self.request("GET", params=query))

    def post(self, text, **body):
        # The client's own encoder refuses a lone surrogate.
        return self.request("POST", "/messages", content=json.dumps({"text": text, **body}))

    def start(self, text, **body):
        return ok(self.post(text, **body), 202)

    def command(self, text, **body):
        return ok(self.post(text, **body))

    def turn(self, text, query=None, **body):
        return self._streamed("/messages", {"text": text, **body}, query)

    def ask(self, text, **body):
        return self.turn(text, **body).reply

    def retry(self, **body):
        return self._streamed("/retry", body, None).reply

    def cancel(self):
        return ok(self.request("POST", "/cancel"))["cancelled"]

    @contextmanager
    def follow(self, headers=None, **query):
        with self.gateway.http.stream("GET", f"{self.path}/events", params=query, headers=headers) as response:
            yield Stream(response)

    def _streamed(self, route, body, query):
        options = {"content": json.dumps(body), "params": query, "headers": _EVENTS}
        with self.gateway.http.stream("POST", self.path + route, **options) as response:
            return Events(Stream(response))


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def refusal(response, status=400):
    """The error's message."""
    return ok(response, status)["error"]["message"]
