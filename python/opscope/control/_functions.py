"""One process-wide profiler, started and stopped by plain functions."""

from __future__ import annotations

import contextlib
import csv
import json
import tempfile
from collections.abc import Iterator
from typing import TextIO

from opscope import _core
from opscope._profile import profile
from opscope._recording import StrPath
from opscope.control._capture import Capture, free_path
from opscope.control._options import (
    SORTED_KEYS,
    STATES,
    TRACER_LEVELS,
    ProfilerOptions,
    check_choice,
)

_capture: Capture | None = None


def _check_sorted_key(sorted_key: str | None) -> None:
    if sorted_key is not None:
        check_choice("sorted_key", sorted_key, SORTED_KEYS)


def _start(state: str, tracer_option: str, profile_path: StrPath | None) -> bool:
    """False if it was running already."""
    global _capture
    check_choice("state", state, STATES)
    check_choice("tracer_option", tracer_option, TRACER_LEVELS)
    if _capture is not None:
        return False
    options = {"state": state, "tracer_level": tracer_option, "profile_path": profile_path}
    _capture = Capture(ProfilerOptions(options))
    return True


def start_profiler(state: str, tracer_option: str = "Default") -> None:
    """Starts recording, unless it has started. `ProfilerOptions` describes the values."""
    _start(state, tracer_option, None)


def stop_profiler(sorted_key: str | None = None, profile_path: StrPath | None = None) -> None:
    """Stops recording, if it has started, prints the table and saves the trace."""
    global _capture
    _check_sorted_key(sorted_key)
    capture, _capture = _capture, None
    if capture is not None:
        capture.finish(sorted_key, profile_path)


def reset_profiler() -> None:
    """Discards what has been recorded since `start_profiler`, and goes on."""
    if _capture is not None:
        _capture.reset()


@contextlib.contextmanager
def profiler(
    state: str,
    sorted_key: str | None = None,
    profile_path: StrPath | None = None,
    tracer_option: str = "Default",
) -> Iterator[None]:
    """Records a `with` block and prints its table. Inside another, it does nothing.

    with profiler("CPU", "total"):
        train()
    """
    _check_sorted_key(sorted_key)
    started = _start(state, tracer_option, profile_path)
    try:
        yield
    finally:
        if started:
            stop_profiler(sorted_key)


def _write_kernels(log: _core.Report, file: TextIO, output_mode: str) -> None:
    if output_mode == "csv":
        writer = csv.DictWriter(file, log.keys(), lineterminator="\n")
        writer.writeheader()
        writer.writerows(log.rows())
        return
    for row in log.rows():
        print(*(f"{key}={json.dumps(value)}" for key, value in row.items()), file=file)


@contextlib.contextmanager
def cuda_profiler(output_file: StrPath, output_mode: str = "csv") -> Iterator[None]:
    """Writes the kernels of a `with` block, one a line, as "csv" or as key=value pairs, "kvp"."""
    check_choice("output_mode", output_mode, ("csv", "kvp"))
    with (
        free_path(output_file).open("w", encoding="utf-8", newline="") as file,
        tempfile.TemporaryDirectory(prefix="opscope-") as folder,
    ):
        run = profile(folder, "modules", keep=0).__enter__()
        try:
            yield
        finally:
            run.__exit__()
            _write_kernels(_core.kernel_log(folder), file, output_mode)
