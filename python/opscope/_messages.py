"""Lines for the user of a program that opscope runs inside."""

from __future__ import annotations

import contextlib
import sys

from opscope import _core


def print_message(message: str) -> None:
    """Prints to stderr, or not at all: never to stdout, or to a file that has stderr's number."""
    if sys.stderr is None or (sys.stderr is sys.__stderr__ and not _core.has_standard_error()):
        return
    with contextlib.suppress(OSError, ValueError):
        print(f"opscope: {message}", file=sys.stderr, flush=True)
