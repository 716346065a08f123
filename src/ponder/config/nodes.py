"""A config as a tree of values that know where they were written."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from ponder.core.errors import ConfigError, quoted

DEEPEST = 16
MOST_VALUES = 50_000

Keys = tuple[str | int, ...]

# People paste keys and passwords into these, so no message repeats what they hold.
_PRIVATE_KEYS = {"database", "headers", "env", "base_url", "api_key_env", "key_env", "api_key_command", "command"}
_PRIVATE_SECTIONS = {"providers", "users"}


class Node(Struct, frozen=True):
    value: object  # a scalar, a list of nodes, or a dict of nodes by the text of their keys
    source: str  # the file and line
    keys: Keys = ()
    text: str | None = None  # a scalar as it was written: the model `3.10` is not 3.1

    @property
    def place(self) -> str:
        path = "".join(f"[{key}]" if isinstance(key, int) else f".{_printable(key)}" for key in self.keys)
        return f"{self.source}: {path.removeprefix('.')}" if path else self.source

    @property
    def members(self) -> dict[str, "Node"]:
        return self.value if isinstance(self.value, dict) else {}

    @property
    def shown(self) -> str:
        if isinstance(self.value, dict | list):
            return "a mapping" if isinstance(self.value, dict) else "a list"
        if self.value is None:
            return "an empty value"
        beside_keys = not self.keys or (self.keys[0] in _PRIVATE_SECTIONS and len(self.keys) <= 2)
        return "this value" if beside_keys or not _PRIVATE_KEYS.isdisjoint(self.keys) else quoted(self.value)

    def at(self, *keys: str) -> "Node":
        """The node under `keys`, or the nearest above it where a shorthand was used."""
        if not keys:
            return self
        holders = self.value if isinstance(self.value, list) else [self]
        return next((holder.members[keys[0]].at(*keys[1:]) for holder in holders if keys[0] in holder.members), self)

    def holding(self, value: object) -> "Node":
        """Another value, written in the same place."""
        return Node(value, self.source, self.keys, value if isinstance(value, str) else None)

    def error(self, message: str) -> ConfigError:
        return ConfigError(f"{self.place}: {message}")

    def is_not(self, expected: str, advice: str = "") -> ConfigError:
        return self.error(f"{self.shown} is not {expected}.{advice}")


class Allowance:
    """Stops a tree that aliases or a cycle make endless."""

    def __init__(self) -> None:
        self._left = MOST_VALUES

    def spend(self, source: str, depth: int) -> None:
        self._left -= 1
        if depth > DEEPEST:
            raise ConfigError(f"{source}: values are nested over {DEEPEST} deep, or one contains itself.")
        if self._left < 0:
            raise ConfigError(f"{source}: the config holds over {MOST_VALUES:,} values, counting each use of an alias.")


def by_key(members: Iterable[tuple[str, Node]]) -> dict[str, Node]:
    found: dict[str, Node] = {}
    for key, node in members:
        if key in found:
            raise node.error(f"this key is given twice, first at {found[key].source}. Keep one.")
        found[key] = node
    return found


def from_python(data: object, source: str) -> Node:
    allowance = Allowance()

    def node_of(value: object, keys: Keys) -> Node:
        allowance.spend(source, len(keys))
        if isinstance(value, Mapping):
            members = ((str(key), node_of(member, (*keys, str(key)))) for key, member in value.items())
            return Node(by_key(members), source, keys)
        if isinstance(value, list | tuple):
            return Node([node_of(item, (*keys, index)) for index, item in enumerate(value)], source, keys)
        return Node(value, source, keys, str(value) if isinstance(value, str | int | float) else None)

    return node_of(data, ())


def _printable(key: str) -> str:
    return key if key.isprintable() and 0 < len(key) <= 80 else quoted(key)
