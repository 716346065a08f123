"""The server of the API's tests, and its users. Each reply that they get is held against the OpenAPI document."""

import json
import re
from functools import cache
from pathlib import Path
from urllib.parse import quote

import httpx2
from jsonschema import Draft202012Validator

from ponder.server.api.app import ENDPOINTS
from ponder.server.api.openapi import document
from tests.support import models
from tests.support.clients import CLIENT_KEY, PATHS, plain_request
from tests.support.gateway import Gateway
from tests.support.sessions import ok

HOST, USER = "/api/models/routing-defaults", "/api/preferences/model-routing"
KEYS = {"ana": CLIENT_KEY, "bob": "bob-key-0123456789"}  # the SDK clients call as ana
KEY_VARIABLES = {f"{name.upper()}_KEY": key for name, key in KEYS.items()}
USERS = {"ana": {"key_env": "ANA_KEY", "admin": True}, "bob": {"key_env": "BOB_KEY"}}
AGENTS = {"coder": {"model": "box/mapped", "effort": "medium"}, "helper": {"model": "box/deep"}}
_LEVELS = {"wire": "reasoning_effort"}
BOX = {
    "deep": _LEVELS | {"accepts": ["off", "low", "medium", "high", "xhigh", "max"], "alias": "deep"},
    "mapped": _LEVELS | {"accepts": ["low", "medium", "xhigh"], "levels": {"high": "xhigh"}},
    "narrow": _LEVELS | {"accepts": ["low", "medium"]},
    "omitting": _LEVELS | {"accepts": ["low", "medium", "high"], "levels": {"high": None}},
    "plain": {"accepts": []},
}


def session(name):
    return f"/api/sessions/{quote(name, safe='')}/model-routing"


def agent(name):
    return f"/api/agents/{name}/model-routing"


def config_for(fake, providers=None, **settings):
    usual = {"model": "box/deep", "titles": False, "agents": AGENTS, "users": USERS}
    providers = {"box": fake.provider("chat", "box", models=BOX)} | (providers or {})
    return models.config_for(fake, providers=providers, **usual | settings)


class Site(Gateway):
    def __init__(self, fake, folder, home, **settings):
        self.fake, self.settings = fake, settings
        super().__init__(config_for(fake, **settings), folder, KEY_VARIABLES | {"PONDER_HOME": str(home)})
        self.home = Path(home)

    def start(self, port=0):
        super().start(port)
        self.ana, self.bob = (User(self.url, key) for key in KEYS.values())

    def stop(self):
        for user in (self.ana, self.bob):
            user.http.close()
        super().stop()

    def edit(self, **settings):
        """Changes the config file, and waits until the server has taken the change or refused it."""
        runtime = self.server.runtime
        config, error = runtime.config, runtime.config_error
        self.configure(config_for(self.fake, **self.settings | settings))
        models.wait_until(lambda: runtime.config is not config or runtime.config_error not in (None, error))


class User:
    def __init__(self, url, key):
        options = {"timeout": 30, "trust_env": False, "verify": False, "event_hooks": {"response": [_check]}}
        self.http = httpx2.Client(base_url=url, headers={"x-api-key": key}, **options)

    def get(self, path, **query):
        return ok(self.http.get(path, params=query))

    def put(self, path, **body):
        return ok(self.http.put(path, json=body))

    def delete(self, path):
        return ok(self.http.delete(path))

    def send(self, model="deep", text="What is the capital of Peru?", body=None, headers=None, **own):
        """One Chat call through the gateway. `effort="low"` is the header `ponder-effort: low`, and so on."""
        request = plain_request("chat", model, messages=[{"role": "user", "content": text}]) | (body or {})
        headers = {f"ponder-{name}": value for name, value in own.items()} | (headers or {})
        return self.http.post(PATHS["chat"], json=request, headers=headers)

    def call(self, *arguments, **options):
        """As `send`, and gives the receipt."""
        return ok(self.send(*arguments, **options))["ponder"]

    def badge(self, *arguments, **options):
        return self.call(*arguments, **options)["badge"]


@cache
def _document():
    return json.loads(json.dumps(document(ENDPOINTS, "0")))


def _check(response):
    request, path = response.request, response.request.url.raw_path.decode().partition("?")[0]
    paths = _document()["paths"]
    route = next((route for route in paths if re.fullmatch(re.sub(r"{\w+}", "[^/]+", route), path)), None)
    if operation := paths.get(route, {}).get(request.method.lower()):
        described = operation["responses"][str(response.status_code) if response.is_success else "default"]
        if response.status_code != 204:
            media = described["content"][response.headers["content-type"].partition(";")[0]]
            if "schema" in media:
                schema = media["schema"] | {"components": _document()["components"]}
                Draft202012Validator(schema).validate(json.loads(response.read()))
