"""Runs another program as if the shell had started it: same terminal, same signals, same exit status."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from ponder.core.errors import PonderError

_KEYS = ("SIGINT", "SIGQUIT", "SIGBREAK")  # a terminal sends these to every process in its foreground
_PASSED = (*_KEYS, "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
_BY_SIGNAL = 128
_POLL_SECONDS = 0.05


def run_in_foreground(command: Sequence[str], environ: Mapping[str, str]) -> int:
    child: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def pass_on(number: int, _: object) -> None:
        if child is None:
            early.append(number)
        elif not (signal.Signals(number).name in _KEYS and _has_the_keyboard()):
            child.send_signal(number)  # a second Ctrl-C would make an agent quit

    with ExitStack() as handlers:
        for number in (each for each in signal.Signals if each.name in _PASSED):
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup, which the program inherits
                handlers.callback(signal.signal, number, signal.signal(number, pass_on))
        try:
            child = subprocess.Popen(command, env=environ)
        except OSError as error:
            raise PonderError(f"Cannot start {command[0]}: {error.strerror}. Check that it runs by itself.") from None
        for waiting in early:
            child.send_signal(waiting)
        # A signal may land on another thread, and would not wake a plain wait.
        while (status := child.poll()) is None:
            time.sleep(_POLL_SECONDS)
    return status if status >= 0 else _BY_SIGNAL - status


def _has_the_keyboard() -> bool:
    if sys.platform == "win32":
        return True
    try:
        with open(os.ctermid(), "rb", buffering=0) as terminal:  # noqa: PTH123
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
