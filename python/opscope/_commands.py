"""The commands that read traces with a Python library: Parquet export, `sql` and `--ray`."""

from __future__ import annotations

import json
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from opscope import _core

_ROWS_AT_ONCE = 4096


def _export(target: str, *traces: str, steps: str | None, force: bool) -> None:
    from opscope._parquet import ParquetEncoder

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Its files have no names, so none is left.
    report = _core.export(traces, target, _core.ReportOptions(steps=steps), force, ParquetEncoder())
    report.print_warnings()
    _core.say(os.fsencode(f"wrote {target}"))


def _sql(query: str, *traces: str, format: str, steps: str | None) -> None:
    from opscope._sql import run_query

    for ending in (signal.SIGTERM, signal.SIGHUP):  # Unwind, and so remove the temporary folder.
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    with (
        run_query([Path(trace) for trace in traces], query, steps) as (cursor, source),
        open(sys.stdout.fileno(), "wb", closefd=False) as out,
    ):
        result = _core.QueryResult(format, [it[0] for it in cursor.description])
        out.write(result.begin())
        while rows := cursor.fetchmany(_ROWS_AT_ONCE):
            out.write(result.add(rows))
        out.write(result.end(source))
    if source is not None and format != "json":
        source.print_warnings()


def _ray(*traces: str, address: str, format: str, **options: Any) -> None:
    from opscope._ray import report_on_ray

    report_on_ray(address, [Path(trace) for trace in traces], options).print(format)


COMMANDS: dict[str, Callable[..., None]] = {"export": _export, "sql": _sql, "ray": _ray}


def main(command: str, words: list[str]) -> int:
    """Calls a command with the keywords in the first word, which is JSON, and the other words.

    Fails as the native program does: with one message, and 2 for wrong usage.
    """
    try:
        COMMANDS[command](*words[1:], **json.loads(words[0]))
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
