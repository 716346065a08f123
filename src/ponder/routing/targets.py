"""A model's profile, from all that is known of it: shipped, discovered, measured, learned, and the config's."""

import math
import time
from collections.abc import Mapping

from msgspec.structs import replace

from ponder.catalog.catalog import Catalog
from ponder.catalog.discovery import Question, informed, question
from ponder.config.overrides import overridden
from ponder.config.schema import Config, ModelConfig, ProviderConfig
from ponder.core.paths import JsonObject
from ponder.core.profile import Dialect, Profile
from ponder.core.repair import taught
from ponder.core.target import Provider, Target
from ponder.routing.memory import Finding, Memory
from ponder.routing.names import Names

_MOST_CACHED = 4096
_NO_PROVIDER, _NO_MODEL = ProviderConfig(), ModelConfig()


class Targets:
    def __init__(self, config: Config, names: Names, catalog: Catalog, memory: Memory) -> None:
        self._config, self._names, self._catalog, self._memory = config, names, catalog, memory
        self.answers: dict[Question, JsonObject] = {}
        self.reports: dict[str, dict[str, Profile | None]] = {}  # what each engine's program has said, by model
        self._cache: dict[tuple[str, Dialect | None], Target] = {}
        self._changes = -1
        self._good_until = 0.0

    def get(self, name: str, client: Dialect | None) -> Target:
        if self._changes != self._memory.profile_changes or time.time() > self._good_until:
            self._cache.clear()
            self._changes = self._memory.profile_changes
            self._good_until = min((lesson.expires for lesson in self._memory.lessons(time.time())), default=math.inf)
        if (target := self._cache.get((name, client))) is None:
            if len(self._cache) >= _MOST_CACHED:
                self._cache.clear()
            target = self._cache[name, client] = self._built(*self._names.resolve(name), client)
        return target

    def inform(self, asked: Question, answer: JsonObject) -> None:
        if self.answers.get(asked) != answer:
            if len(self.answers) >= _MOST_CACHED:
                del self.answers[next(iter(self.answers))]
            self.answers[asked] = answer
            self._cache.clear()

    def report(self, provider: Provider, profiles: Mapping[str, Profile | None]) -> None:
        known = self.reports.setdefault(provider.name, {})
        known |= {model: profile or known.get(model) for model, profile in profiles.items()}
        self._cache.clear()

    def _built(self, provider: Provider, model: str, client: Dialect | None) -> Target:
        section = self._config.providers.get(provider.name, _NO_PROVIDER)
        row = section.models.get(model, _NO_MODEL)
        usual = self._told(provider, model, None, row.like).dialects
        dialects = (fixed,) if (fixed := row.dialect or section.dialect) else usual
        dialect = client if client and client in dialects else dialects[0]
        profile = replace(self._told(provider, model, dialect, row.like), dialects=dialects)
        target = Target(_addressed(provider, dialect, usual[0]), model, dialect, profile)
        if finding := self._memory.finding(target.name):
            profile = _measured(profile, finding)
        lessons = [lesson for lesson in self._memory.lessons(time.time()) if lesson.origin == target.origin]
        for lesson in lessons:
            profile = taught(profile, lesson)
        return replace(target, profile=overridden(overridden(profile, section, dialect), row, dialect))

    def _told(self, provider: Provider, model: str, dialect: Dialect | None, like: str | None) -> Profile:
        if provider.engine and (reported := self.reports.get(provider.name, {}).get(model)):
            return reported
        profile = self._catalog.profile(provider.type, model, dialect, like)
        asked = question(provider, model)
        if like or asked is None or asked not in self.answers:
            return profile
        return informed(provider, model, dialect or profile.dialects[0], self.answers[asked], profile)


def _measured(profile: Profile, finding: Finding) -> Profile:
    changed = profile
    if finding.starts_in_thinking is not None:
        changed = replace(changed, starts_in_thinking=finding.starts_in_thinking)
    if finding.budget_binds is False and changed.continues:
        changed = replace(changed, budget=None)  # so ponder enforces a budget itself
    return profile if changed == profile else replace(changed, sources=(*profile.sources, "probe"))


def _addressed(provider: Provider, dialect: Dialect, usual: Dialect) -> Provider:
    """Ollama has its own API at the root and the others under /v1, and people give either address."""
    if provider.base_url is None or "ollama" not in (dialect, usual):
        return provider
    return replace(provider, base_url=provider.base_url.removesuffix("/v1") + ("" if dialect == "ollama" else "/v1"))
