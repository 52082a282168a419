"""Passes the compiler's reports on: times to stdout, and phases to whatever is recording."""

from __future__ import annotations

import contextlib

from opscope import _core


class Reporter:
    """The methods are those of graph::Reporting, and do not raise."""

    def __init__(self, prints: bool) -> None:
        self._prints = prints
        self._open: dict[int, object] = {}

    def print(self, line: str) -> None:
        if self._prints:
            with contextlib.suppress(OSError, ValueError):  # A closed stream stops no model.
                print(line + "\n", end="", flush=True)

    def begin(self, key: int, phase: str) -> None:
        if _core.is_recording():
            _core.begin_compile_phase(self._open.setdefault(key, object()), phase)

    def describe(self, function: str, reason: str) -> None:
        _core.note_compilation(_core.Note.FUNCTION, function)
        if reason:
            _core.note_compilation(_core.Note.REASON, reason)

    def fail(self, error: str) -> None:
        _core.note_compilation(_core.Note.ERROR, error.partition("\n")[0])

    def end(self, key: int) -> None:
        if key in self._open:
            _core.end_span(self._open.pop(key))


REPORTER = Reporter(prints=True)
