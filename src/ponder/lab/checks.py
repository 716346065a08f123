"""Grades an answer."""

import asyncio
import os
import re
import signal
import subprocess
import sys
import unicodedata
from contextlib import suppress
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Literal, get_args

from msgspec import Struct

from ponder.core.errors import quoted
from ponder.lab.numbers import last_number

Kind = Literal["exact", "contains", "number", "regex", "command"]
KINDS: tuple[Kind, ...] = get_args(Kind)

COMMAND_SECONDS = 60
_PROGRAM = re.compile(r"[\w./+-]+(?=\s|$)")
# Spreadsheets and models both swap these in unasked.
_TYPOGRAPHY = str.maketrans("‘’“”\xa0\u202f\u2011", "''\"\"  -")


class CheckFailed(Exception):
    """The check gave no grade, which says nothing of the answer."""


class Check(Struct, frozen=True):
    kind: Kind
    expected: str
    number: Fraction = Fraction(0)
    tolerance: Fraction = Fraction(0)
    folder: Path = Path()  # where a command runs

    async def passes(self, answer: str) -> bool:
        match self.kind:
            case "exact":
                return _composed(answer).strip() == _composed(self.expected)
            case "contains":
                return _folded(self.expected) in _folded(answer)
            case "number":
                found = last_number(answer)
                return found is not None and abs(found - self.number) <= self.tolerance
            case "regex":
                return re.search(_composed(self.expected), _composed(answer).strip()) is not None
            case "command":
                return await _run(self.expected, self.folder, answer)


def missing_program(command: str, folder: Path) -> str | None:
    """The command's first word, if the shell cannot find it."""
    first = _PROGRAM.match(command)
    return first[0] if first and sys.platform != "win32" and not _found(first[0], folder) else None


@cache
def _found(program: str, folder: Path) -> bool:
    lookup = subprocess.run(["/bin/sh", "-c", 'command -v "$1"', "sh", program], cwd=folder, capture_output=True)
    return lookup.returncode == 0


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text).translate(_TYPOGRAPHY).replace("\r\n", "\n")


def _folded(text: str) -> str:
    return " ".join(_composed(text).casefold().split())


async def _run(command: str, folder: Path, answer: str) -> bool:
    process = await asyncio.create_subprocess_shell(
        command,
        cwd=folder,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    try:
        async with asyncio.timeout(COMMAND_SECONDS):
            _, complaint = await process.communicate(answer.encode(errors="replace"))
    except TimeoutError:
        await _end(process)
        raise CheckFailed(f"The check {quoted(command)} took over {COMMAND_SECONDS} seconds.") from None
    except asyncio.CancelledError:
        await _end(process)
        raise
    if process.returncode not in (0, 1):
        said = complaint.decode(errors="replace").strip().rpartition("\n")[2][:200]
        raise CheckFailed(f"The check {quoted(command)} ended with status {process.returncode}, not 0 or 1. {said}")
    return process.returncode == 0


async def _end(process: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)  # the shell, and all that it started
    await process.wait()
