"""The plain types of the tracer's interface."""

from __future__ import annotations

from typing import Any, NamedTuple


class Options(NamedTuple):
    enabled: bool
    optimize: bool
    time: bool
    nderivs: int
    profile_runs: int
    dump: bytes  # Empty for none.
    check: bool
    cache_size: int | None


class ReplayMismatch(AssertionError, RuntimeError):
    """With check=True, a replay did not give what eager gave."""


class Fallback(str):
    """Why some calls ran eagerly. As a string it reads "file:line: reason"."""

    reason: str
    source: str
    calls: int

    def __new__(cls, reason: str, source: str, calls: int) -> Fallback:
        self = super().__new__(cls, f"{source}: {reason}" if source else reason)
        self.reason, self.source, self.calls = reason, source, calls
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Fallback, (self.reason, self.source, self.calls)
