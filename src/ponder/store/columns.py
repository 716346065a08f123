"""Column types that hold any Python text on both databases. Neither takes a lone surrogate, nor PostgreSQL a NUL."""

import re
from typing import Any

from sqlalchemy import Dialect, Text, TypeDecorator

from ponder.wire.jsontext import dumps, loads

# PostgreSQL refuses an index entry past 2,704 bytes.
LONGEST_KEY_BYTES = 2000

_UNSTORABLE = re.compile("[\0\ud800-\udfff\uffff]")
_ESCAPED = re.compile("\uffff([0-9a-f]{4})")


def escaped(text: str) -> str:
    return _UNSTORABLE.sub(lambda found: f"\uffff{ord(found[0]):04x}", text)


class AnyText(TypeDecorator[str]):
    """Text that reads back exactly. What cannot be stored is spelt in hex after U+FFFF, a non-character."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value if value is None or value.isprintable() else escaped(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        return value and _ESCAPED.sub(lambda found: chr(int(found[1], 16)), value)


class Json(TypeDecorator[Any]):
    """Takes Structs and plain values, and gives plain values back. None is NULL."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else dumps(value).decode()

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else loads(value)
