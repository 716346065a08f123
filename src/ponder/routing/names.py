"""What a model's name refers to: an alias, `provider/model`, or a bare id."""

from ponder.catalog.catalog import Catalog
from ponder.config.schema import Config
from ponder.core.errors import InvalidArgument, NotFound, did_you_mean, quoted
from ponder.core.levels import Effort, effort_named, parse_effort
from ponder.core.target import Provider
from ponder.routing.providers import Providers

LONGEST_NAME = 512
# A bare id that several providers serve goes to the one that makes it.
_MAKERS = ("anthropic", "openai", "google", "xai", "deepseek", "mistral")


class Names:
    def __init__(self, config: Config, providers: Providers, catalog: Catalog) -> None:
        self._config, self._providers, self._catalog = config, providers, catalog
        rows = [(name, model, row) for name, each in config.providers.items() for model, row in each.models.items()]
        self.aliases = {row.alias: f"{name}/{model}" for name, model, row in rows if row.alias}
        self._listed = {model: name for name, model, _ in reversed(rows)}

    def split(self, name: str) -> tuple[str, Effort | None]:
        """The name and its `@effort`. Some ids have an `@` of their own."""
        if len(name) > LONGEST_NAME or not name.isprintable():
            raise InvalidArgument(f"model: {quoted(name)} is not a name. Use up to {LONGEST_NAME} visible characters.")
        head, _, suffix = name.strip().rpartition("@")
        if not head or not (effort_named(suffix) or (suffix.isalpha() and not self._is_listed(name))):
            return name.strip(), None
        return head.strip(), parse_effort(suffix, f"The suffix of the model {quoted(name)}")

    def resolve(self, name: str) -> tuple[Provider, str]:
        configured = self._providers.configured
        prefix, _, model = self.aliases.get(name, name).partition("/")
        if model and prefix in configured:
            return configured[prefix], model
        if name in self._listed:
            return configured[self._listed[name]], name
        if model and (provider := self._providers.find(prefix)):
            return provider, model
        if provider := self._serving(name):
            return provider, name
        raise self._unknown(name)

    def _is_listed(self, name: str) -> bool:
        prefix, _, model = name.partition("/")
        provider = self._providers.configured.get(prefix) or self._catalog.provider(prefix)
        in_catalog = provider is not None and model in self._catalog.models(provider.type)
        return in_catalog or name in self._listed or model in self._listed

    def _serving(self, model: str) -> Provider | None:
        makers = list(filter(None, map(self._providers.find, _MAKERS)))
        usable = filter(self._providers.has_key, makers)
        # A maker with no key comes last, so that the call's error names the key.
        for provider in (*self._providers.configured.values(), *usable, *self._providers.present, *makers):
            if model in self._catalog.models(provider.type):
                return provider
            if provider.type in _MAKERS and "/" not in model and self._catalog.makes(provider.type, model):
                return provider
        return None

    def _unknown(self, name: str) -> NotFound:
        prefix, slash, model = name.partition("/")
        if slash and not model:
            return NotFound(f"model: {quoted(name)} names no model. Write provider/model; `ponder models` lists them.")
        own = [*self.aliases, *self._config.agents, *self._listed]
        if slash:
            hint = did_you_mean(prefix, self._providers.names()) or did_you_mean(name, own)
            configured = ", ".join(self._providers.configured)
            accepted = (
                f"The config has: {configured}." if configured else "`ponder models` lists those that are usable."
            )
            return NotFound(f"model: {quoted(name)} is on {quoted(prefix)}, which is not a provider.{hint} {accepted}")
        ids = [model for maker in _MAKERS for model in self._catalog.models(maker)]
        hint = did_you_mean(name, own) or did_you_mean(name, ids, cutoff=0.8)
        example = next(iter(self._providers.configured), "ollama")
        return NotFound(
            f"model: {quoted(name)} is not an alias, an agent or a known model.{hint} "
            f"Write provider/model, such as {quoted(f'{example}/{name}')}; `ponder models` lists them."
        )
