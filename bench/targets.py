"""Prints figures beside their targets."""

from __future__ import annotations

_missed: list[str] = []


def show(
    name: str, value: float, unit: str, most: float | None = None, least: float | None = None
) -> None:
    mark = ""
    if most is not None or least is not None:
        holds = (most is None or value <= most) and (least is None or value >= least)
        target = f"at most {most:g}" if most is not None else f"at least {least:g}"
        mark = f"{'ok' if holds else 'MISSED'} ({target})"
        if not holds:
            _missed.append(name)
    print(f"  {name:<52}{value:>9.2f} {unit:<6}{mark}", flush=True)


def verdict() -> int:
    """The exit code."""
    print(f"Missed: {', '.join(_missed)}" if _missed else "Every target holds.")
    return 1 if _missed else 0
