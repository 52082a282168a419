"""Prints figures beside their targets."""

from __future__ import annotations

import platform
import sys
from collections.abc import Callable, Mapping

_missed: list[str] = []


def show(
    name: str, value: float, unit: str, most: float | None = None, least: float | None = None
) -> None:
    mark = ""
    if most is not None or least is not None:
        holds = (most is None or value <= most) and (least is None or value >= least)
        bounds = {"at least": least, "at most": most}
        target = ", ".join(f"{words} {it:g}" for words, it in bounds.items() if it is not None)
        mark = f"{'ok' if holds else 'MISSED'} ({target})"
        if not holds:
            _missed.append(name)
    print(f"  {name:<52}{value:>9.2f} {unit:<7}{mark}", flush=True)


def verdict() -> int:
    """The exit code."""
    print(f"Missed: {', '.join(_missed)}" if _missed else "Every target holds.")
    return 1 if _missed else 0


def run_parts(parts: Mapping[str, Callable[[], None]], usage: str | None, torch: str) -> int:
    """Runs the parts that the command line names, or all of them. `torch` is its version."""
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(usage)
    print(f"torch {torch}, Python {platform.python_version()}, one thread")
    for name in sys.argv[1:] or parts:
        print(parts[name].__doc__)
        parts[name]()
    return verdict()
