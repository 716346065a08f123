"""The rows of a cases file, JSONL or CSV, each with its line."""

import csv
import io
import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from msgspec import Struct

from ponder.core.errors import InvalidArgument, quoted

MOST_BYTES = 50 * 2**20
_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 20  # a spreadsheet may have a title above its table
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON_START = re.compile(r"\s*(\[\s*)?\{")
_JSON_FORM = 'Put one case on each line, as {"prompt": "…", "check": "contains", "expected": "…"}.'


class Row(Struct, frozen=True):
    line: int
    fields: dict[str, Any] = {}  # names in lower case; a number is kept as written
    fault: str | None = None
    decimal_commas: bool = False


def read_rows(path: Path, encoding: str | None) -> Iterator[Row]:
    text = _text_of(path, encoding).replace("\r\n", "\n").replace("\r", "\n")
    is_json = path.suffix.lower() in (".jsonl", ".ndjson", ".json") or _JSON_START.match(text)
    return _json_rows(text) if is_json or not text.strip() else _csv_rows(text)


def _text_of(path: Path, encoding: str | None) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InvalidArgument(f"Cannot read the cases in {str(path)!r}: {error.strerror}.") from None
    if len(data) > MOST_BYTES:
        raise InvalidArgument(f"{path} is over {MOST_BYTES >> 20} MiB. Use a sample of the cases.")
    if data.startswith(_WORKBOOKS):
        raise InvalidArgument(f"{path} is a workbook. Save it as CSV UTF-8.")
    try:
        return data.decode(encoding or json.detect_encoding(data))
    except LookupError:
        raise InvalidArgument(f"--encoding: {quoted(encoding)} is not an encoding. Try cp1252.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidArgument(
            f"{path}, line {line}: this is not {error.encoding} text. Save the file as CSV UTF-8, or name its "
            "encoding, as in --encoding cp1252."
        ) from None


def _json_rows(text: str) -> Iterator[Row]:
    if text.lstrip().startswith("["):
        yield Row(1, fault=f"this is a JSON array. {_JSON_FORM} `jq -c '.[]'` makes that of an array.")
        return
    for line, written in enumerate(text.split("\n"), 1):
        if not (written := written.lstrip("\ufeff")).strip():
            continue
        try:
            value = json.loads(written, parse_int=str, parse_float=str, parse_constant=str)
        except json.JSONDecodeError as error:
            yield Row(line, fault=f"this is not JSON ({error.msg}: column {error.colno}). {_JSON_FORM}")
        except RecursionError:
            yield Row(line, fault=f"this is nested too deeply. {_JSON_FORM}")
        else:
            if isinstance(value, dict):
                yield Row(line, {_name(key): field for key, field in value.items()})
            else:
                yield Row(line, fault=f"this is not a JSON object. {_JSON_FORM}")


def _csv_rows(text: str) -> Iterator[Row]:
    csv.field_size_limit(MOST_BYTES)
    lines = io.StringIO(text).readlines()
    if not (header := _header(lines)):
        first = quoted(lines[0].strip())
        yield Row(1, fault=f"{first} names no column 'prompt'. Start the file with the row: prompt,check,expected")
        return
    header_line, delimiter, names = header
    if twice := next((name for name in names if name and names.count(name) > 1), None):
        yield Row(header_line, fault=f"two columns are named {quoted(twice)}. Rename one.")
        return
    reader = csv.reader(lines[header_line:], delimiter=delimiter, skipinitialspace=True, strict=True)
    line = header_line + 1
    try:
        for cells in reader:
            if "".join(cells[len(names) :]).strip():
                cause = f"{len(cells)} cells stand under {len(names)} column names."
                yield Row(line, fault=f"{cause} Put double quotes around a cell that holds {delimiter!r}.")
            elif "".join(cells).strip() and list(map(_name, cells)) != names:
                yield Row(line, dict(zip(names, cells, strict=False)), decimal_commas=delimiter != ",")
            line = header_line + reader.line_num + 1
    except csv.Error:
        yield Row(line, fault='a quoted cell does not end where it should. Write a " inside a cell as "".')


def _header(lines: list[str]) -> tuple[int, str, list[str]] | None:
    """The first line that names the prompt's column: its number, its delimiter and its names."""
    for number, line in enumerate(islice(lines, _HEADER_WITHIN), 1):
        for delimiter in _DELIMITERS:
            names = [_name(cell) for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
            if {"prompt", "messages"} & set(names):
                return number, delimiter, names
    return None


def _name(written: str) -> str:
    return written.replace("\ufeff", "").strip().lower()
