"""The official SDKs with ponder's HTTP client inside them, in front of the fake provider."""

import asyncio

import httpx2

import ponder
from tests.support.clients import CLIENT_KEY
from tests.support.models import Audited, config_for

# Loading the certificates would take longer than a call.
LOCAL = {"verify": False, "trust_env": False}


class Library(Audited):
    """One SDK client, which lasts for the whole conversation, on the fake's provider `provider`."""

    def __init__(self, fake, dialect, provider, model, *, settings=None, **options):
        super().__init__(fake, f"{fake.url}/{provider}", dialect, model, **options)
        self.receipts, self.stream_object = [], None
        make = ponder.async_http_client if self.asynchronous else ponder.http_client
        self.http = make(**{"config": config_for(fake), "on_receipt": self.receipts.append} | (settings or {}), **LOCAL)
        self.sdk = self.form.sdks[self.asynchronous](
            base_url=self.url + self.form.root, api_key=CLIENT_KEY, max_retries=0, timeout=30, http_client=self.http
        )
        self._loop = asyncio.Runner()

    def call(self, **options):
        request = {key: value for key, value in self.form.request(self, **_without_extras(options)).items() if value}
        request["extra_body"] = request.get("extra_body", {}) | options.get("body", {})
        request |= {"model": self.model, "extra_headers": options.get("headers")}
        reply = self._loop.run(self._call_async(request)) if self.asynchronous else self._call(request)
        self.answer, echo = self.form.read(reply)
        self.history += echo
        self.answer.receipt = ponder.receipt(self.stream_object or reply).to_dict()
        self.answer.header = ponder.receipt(reply).to_dict()
        return self.answer

    def close(self):
        if self.asynchronous:
            self._loop.run(self.sdk.close())
        else:
            self.sdk.close()
        self._loop.close()

    def _call(self, request):
        if not self.stream:
            return self.form.resource(self.sdk).create(**request)
        with self.form.resource(self.sdk).stream(**request) as self.stream_object:
            return self.form.assembled(self.stream_object, list(self.stream_object))

    async def _call_async(self, request):
        if not self.stream:
            return await self.form.resource(self.sdk).create(**request)
        async with self.form.resource(self.sdk).stream(**request) as self.stream_object:
            return self.form.assembled(self.stream_object, [event async for event in self.stream_object])


def _without_extras(options):
    return {name: value for name, value in options.items() if name not in ("headers", "body")}


def detour(fake, request):
    """The request for any address, turned to the fake, where the host becomes the provider's name."""
    url = httpx2.URL(f"{fake.url}/{request.url.host}{request.url.raw_path.decode()}")
    return httpx2.Request(request.method, url, headers=request.headers, content=request.content)


class Detour(httpx2.HTTPTransport):
    """Lets a test name a vendor's address, and reach only the fake."""

    def __init__(self, fake):
        super().__init__(verify=False)
        self._fake = fake

    def handle_request(self, request):
        request.read()
        return super().handle_request(detour(self._fake, request))
