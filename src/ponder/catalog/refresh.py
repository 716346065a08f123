"""Writes a newer table of models."""

import re
from pathlib import Path

import httpx2

from ponder.catalog.catalog import TABLE_NAME
from ponder.catalog.table import generate_table, read_table
from ponder.core.errors import InvalidArgument, TooLarge, Unavailable

_MOST_BYTES = 64 * 1024 * 1024


def refresh(place: str, folder: Path) -> str:
    """Generates the table from a file or a URL into `folder`, and says what it wrote. A failure changes nothing."""
    source = _download(place) if re.match(r"https?://", place, re.IGNORECASE) else _read(place)
    if len(source) > _MOST_BYTES:
        raise TooLarge(f"{place} is larger than {_MOST_BYTES >> 20} MB, so it is no table of models.")
    table = generate_table(source, place)
    path = folder / TABLE_NAME
    try:
        folder.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".new")
        draft.write_bytes(table)
        draft.replace(path)
    except OSError as error:
        raise Unavailable(f"Cannot write {path}: {error.strerror}. Set PONDER_HOME to a folder of yours.") from error
    hosts = read_table(table).values()
    return f"Wrote {sum(len(host.rows()) for host in hosts):,} models of {len(hosts)} providers to {path}"


def _read(place: str) -> bytes:
    try:
        with Path(place).expanduser().open("rb") as file:
            return file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise InvalidArgument(f"Cannot read {place}: {error.strerror}. Give a file or an http(s) URL.") from error


def _download(url: str) -> bytes:
    content = bytearray()
    try:
        with httpx2.stream("GET", url, follow_redirects=True, timeout=30) as response:
            if not response.is_success:
                raise Unavailable(f"{url} answered {response.status_code}. The table is unchanged.")
            for chunk in response.iter_bytes():
                content += chunk
                if len(content) > _MOST_BYTES:
                    break
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise Unavailable(f"Cannot reach {url}: {error}. Download it elsewhere and give the file.") from error
    return bytes(content)
