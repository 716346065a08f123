"""One Copilot account on the fake provider. It adds the refusals that public bug reports quote."""

from tests.support.fakes.script import Raw, Reply

_MESSAGES, _RESPONSES, _CHAT = "/v1/messages", "/responses", "/chat/completions"
_LEVEL_FIELDS = {_MESSAGES: "output_config.effort", _RESPONSES: "reasoning.effort", _CHAT: "reasoning_effort"}


class Copilot:
    def __init__(self, fake, token):
        self.fake, self.tokens, self.replies = fake, {token}, []
        self.models = {
            "claude-opus-4.7": ([_CHAT, _MESSAGES], {"reasoning_effort": ["medium"], "adaptive_thinking": True}),
            "claude-sonnet-4.6": (
                [_MESSAGES],
                {"reasoning_effort": ["low", "medium", "high"], "adaptive_thinking": True},
            ),
            "claude-haiku-4.5": ([_MESSAGES], {"min_thinking_budget": 1024, "max_thinking_budget": 8000}),
            "gpt-5.5": ([_RESPONSES], {"reasoning_effort": ["none", "low", "medium", "high", "xhigh"]}),
            "gemini-3.5-flash": ([_CHAT], {"reasoning_effort": ["low", "medium", "high"]}),
            "brand-new": ([_RESPONSES], {"reasoning_effort": ["low", "high"]}),
            "plain": ([_CHAT], {"reasoning_effort": False}),
        }
        self.really_takes = {}  # by model, where the list is wrong; empty for no level at all
        fake.rules(any_field=True)
        fake.rules("claude-haiku-4.5", modes=("enabled", "disabled"))
        fake.serve("/models", self._list)
        fake.always(self._answer)

    def provider(self, **settings):
        return {"base_url": f"{self.fake.url}/copilot", **settings}

    def _list(self, seen):
        entries = [
            {"id": name, "supported_endpoints": endpoints, "capabilities": {"type": "chat", "supports": supports}}
            for name, (endpoints, supports) in self.models.items()
        ]
        embedder = {"id": "text-embedding-3-small", "capabilities": {"type": "embeddings", "supports": {}}}
        return self._stranger(seen) or {"data": [*entries, embedder]}

    def _stranger(self, seen):
        if seen.headers.get("authorization", "").removeprefix("Bearer ") not in self.tokens:
            return Raw("unauthorized: token expired\n", 401, "text/plain")
        for name in ("Editor-Version", "Copilot-Integration-Id"):
            if name not in seen.headers:
                return Raw(f"bad request: missing {name} header for IDE auth\n", 400, "text/plain")
        return None

    def _answer(self, seen):
        return self._stranger(seen) or self._refusal(seen) or (self.replies.pop(0) if self.replies else Reply("Hello."))

    def _refusal(self, seen):
        endpoints, supports = self.models[seen.model]
        if seen.path not in endpoints:
            return _error(
                f"model {seen.model} is not accessible via the {seen.path} endpoint", "unsupported_api_for_model"
            )
        if seen.of("image") and seen.headers.get("copilot-vision-request") != "true":
            return _error("missing required Copilot-Vision-Request header for vision requests", "")
        takes = self.really_takes.get(seen.model, supports.get("reasoning_effort") or [])
        if seen.level is None or seen.level in takes:
            return None
        sent = f'{_LEVEL_FIELDS[seen.path]} "{seen.level}"'
        if takes:
            return _error(f"{sent} is not supported by model {seen.model}; supported values: [{' '.join(takes)}]")
        return _error(f"{sent} was provided, but model {seen.model} does not support reasoning effort")


def _error(message, code="invalid_reasoning_effort"):
    return Raw({"error": {"message": message, "code": code}}, 400)
