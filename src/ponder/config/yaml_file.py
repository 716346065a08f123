"""Reads a YAML 1.2 file into nodes. No message quotes a line of the file, which may hold a password."""

import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from ponder.config.nodes import DEEPEST, Allowance, Keys, Node, by_key
from ponder.core.errors import ConfigError

_LARGEST_FILE = 256 * 1024
_STANDARD = "tag:yaml.org,2002:"
_TYPED = {"null", "bool", "int", "float"}
_KINDS = _TYPED | {"str", "timestamp", "value", "merge", "map", "seq"}
_NO_BREAK_SPACE = re.compile(rb"^ *+(?:-|[\w.-]++:?)?\xc2\xa0", re.MULTILINE)
_ADVICE = {
    "'\\t'": "there is a tab. Indent with spaces.",
    "undefined alias": "a value starts with *, and names no anchor. Put it in quotes.",
    "another document": "a second document starts here. Remove this --- line.",
    "mapping values are not allowed": "a colon is out of place. Check the indentation, or put the value in quotes.",
    "unknown escape character": "a backslash in double quotes starts an escape. Use single quotes.",
    "'`'": "there is a backtick. Remove the ``` lines of a Markdown block, or put the value in quotes.",
    "tag handle": "a value starts with !. Put it in quotes.",
}


def read_yaml(data: bytes, path: Path) -> Node:
    yaml = YAML(typ="safe", pure=True)
    yaml.composer.warn_double_anchors = False
    try:
        document = yaml.compose(data)
    except MarkedYAMLError as error:
        raise _syntax_error(path, error) from None
    except ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise ConfigError(f"{path}:{line}: this is not UTF-8 text ({error.reason}). Save the file as UTF-8.") from None
    except RecursionError:
        raise ConfigError(f"{path}: values are nested over {DEEPEST} deep.") from None
    except (YAMLError, AssertionError, ValueError, OverflowError):
        raise ConfigError(f"{path}: this is not valid YAML 1.2. Check its % directives and \\ escapes.") from None
    return Node(None, str(path)) if document is None else _Tree(path, yaml).node_of(document, (), document)


def spacing_hint(data: bytes) -> str:
    """Names a no-break space where YAML needs a plain one: pasted text brings them, and no editor shows them."""
    if not (found := _NO_BREAK_SPACE.search(data)):
        return ""
    line = data.count(b"\n", 0, found.start()) + 1
    return f" Line {line} has a no-break space, which YAML does not read as a space. Type it again."


def read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise ConfigError(f"{path}: cannot read the config file: {error.strerror}.") from None
    if len(data) > _LARGEST_FILE:
        raise ConfigError(f"{path}: a config file may hold at most {_LARGEST_FILE // 1024} KiB, and this is larger.")
    return data


def _syntax_error(path: Path, error: MarkedYAMLError) -> ConfigError:
    problem, mark = str(error.problem), error.problem_mark or error.context_mark
    if not (advice := next((advice for sign, advice in _ADVICE.items() if sign in problem), None)):
        context = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        advice = f"{problem}{context}."
    return ConfigError(f"{path}:{mark.line + 1}: not valid YAML at column {mark.column + 1}: {advice}")


class _Tree:
    def __init__(self, path: Path, yaml: YAML) -> None:
        self._path = path
        self._construct = yaml.constructor.construct_object
        self._allowance = Allowance()

    def node_of(self, raw: Any, keys: Keys, written_at: Any, merges: int = 0) -> Node:
        empty = Node(None, f"{self._path}:{written_at.start_mark.line + 1}", keys)
        self._allowance.spend(empty.source, len(keys) + merges)
        if _kind(raw) not in _KINDS:
            raise empty.error("YAML tags are not read. Put a value that starts with ! in quotes.")
        if isinstance(raw, MappingNode):
            return empty.holding(self._members(raw, empty, merges))
        if isinstance(raw, SequenceNode):
            return empty.holding([self.node_of(item, (*keys, n), item, merges) for n, item in enumerate(raw.value)])
        value = self._scalar(raw)
        return Node(value, empty.source, keys, None if value is None else raw.value)

    def _members(self, raw: MappingNode, parent: Node, merges: int) -> dict[str, Node]:
        merged: dict[str, Node] = {}
        own = []
        for key, value in raw.value:
            if not isinstance(key, ScalarNode):
                raise parent.error(f"the key on line {key.start_mark.line + 1} is not a word. Put {{…}} in quotes.")
            if _kind(key) != "merge":
                own.append((key.value, self.node_of(value, (*parent.keys, key.value), key, merges)))
                continue
            for base in value.value if isinstance(value, SequenceNode) else [value]:
                if not isinstance(base, MappingNode):
                    raise parent.error("<< takes a mapping, or a list of mappings.")
                merged = self.node_of(base, parent.keys, key, merges + 1).members | merged
        return merged | by_key(own)

    def _scalar(self, raw: ScalarNode) -> object:
        try:
            return self._construct(raw) if _kind(raw) in _TYPED else raw.value
        except (ValueError, LookupError):
            return raw.value


def _kind(raw: Any) -> str:
    return str(raw.tag).removeprefix(_STANDARD)
