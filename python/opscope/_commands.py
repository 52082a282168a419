"""The commands that read traces with a Python library: Parquet export, `sql` and `--ray`."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from opscope import _core

_ROWS_AT_ONCE = 4096


def _export(target: str, steps: str, force: str, *traces: str) -> None:
    from opscope._parquet import ParquetEncoder

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Its files have no names, so none is left.
    report = _core.export(traces, target, steps or None, bool(force), ParquetEncoder())
    report.print_warnings()
    _core.say(os.fsencode(f"wrote {target}"))


def _sql(query: str, output_format: str, steps: str, *traces: str) -> None:
    from opscope._sql import run_query

    for ending in (signal.SIGTERM, signal.SIGHUP):  # Unwind, and so remove the temporary folder.
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    with (
        run_query([Path(trace) for trace in traces], query, steps or None) as (cursor, source),
        open(sys.stdout.fileno(), "wb", closefd=False) as out,
    ):
        result = _core.QueryResult(output_format, [it[0] for it in cursor.description])
        out.write(result.begin())
        while rows := cursor.fetchmany(_ROWS_AT_ONCE):
            out.write(result.add(rows))
        out.write(result.end(source))
    if source is not None and output_format != "json":
        source.print_warnings()


def _ray(address: str, output_format: str, *words: str) -> None:
    from opscope._ray import report_on_ray

    view, sort, samples, steps, module, fold, *traces = words
    # A module comes behind "=", since the root's path is empty.
    fields = (view, sort, int(samples), steps or None, module[1:] if module else None, bool(fold))
    report_on_ray(address, [Path(trace) for trace in traces], fields).print(output_format)


COMMANDS: dict[str, Callable[..., None]] = {"export": _export, "sql": _sql, "ray": _ray}


def main(command: str, words: list[str]) -> int:
    """Fails as the native program does: with one message, and 2 for wrong usage."""
    try:
        COMMANDS[command](*words)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except (ValueError, OSError, ImportError, RuntimeError) as error:
        is_from_core = isinstance(error, OSError) and error.strerror and not error.filename
        message = error.args[1] if is_from_core else str(error)
        for line in filter(None, message.split("\n")):
            _core.say(os.fsencode(line))
        return 2 if isinstance(error, ValueError) else 1
    return 0
