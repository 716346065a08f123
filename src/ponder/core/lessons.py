"""What a refusal taught about a model."""

from typing import Literal

from msgspec import Struct

from ponder.core.profile import When

Cause = Literal["level", "off", "field", "tools", "entries", "budget", "replay_unwanted", "replay_required"]


class Lesson(Struct, frozen=True, kw_only=True, omit_defaults=True):
    origin: str  # the `Target.origin` that refused
    cause: Cause
    path: str = ""
    word: str = ""
    supported: tuple[str, ...] | None = None
    when: When = "always"
    must_think: bool = False
    minimum: int | None = None
    maximum: int | None = None
    said: str = ""  # the provider's message, shortened
    expires: float = 0  # seconds since the epoch
    token: str = ""  # the start of a digest of the provider's token, where the lesson ends with it

    @property
    def model(self) -> str:
        return self.origin.partition(":")[2]

    @property
    def provider(self) -> str:
        return self.model.partition("/")[0]

    @property
    def key(self) -> str:
        """A later lesson with the same key replaces this one."""
        return f"{self.origin} {self.cause} {self.path} {self.word}"
