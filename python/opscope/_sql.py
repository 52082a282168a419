"""Runs DuckDB over the table of events."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from opscope import _core
from opscope._extras import require
from opscope._parquet import VERSION_KEY, ParquetEncoder

_WHEN = "process, pid, rank, step, start_ns, duration_ns"
_WHERE = "root, module, module_type"
# The name, columns and kinds of each table beside `events`.
_TABLES = [
    (
        "ops",
        f"name, kind, {_WHEN}, self_ns, thread, {_WHERE}, direction, activity, operator, source,"
        " details AS args, flops",
        "'operator', 'node', 'scope'",
    ),
    ("modules", f"name, {_WHEN}, thread, {_WHERE}, direction", "'module'"),
    ("steps", f"{_WHEN}, details AS kind", "'step'"),
    (
        "kernels",
        f"name, kind, {_WHEN}, device, stream, correlation, launch_ns, bytes, {_WHERE}, direction,"
        " activity, operator, source",
        "'kernel', 'copy', 'memset'",
    ),
    (
        "memory",
        f"process, pid, rank, step, start_ns, device, bytes, live_bytes, {_WHERE}, activity",
        "'memory'",
    ),
    ("compiles", f"name, depth, {_WHEN}, thread, details", "'compile'"),
    (
        "samples",
        f"name AS function, source, {_WHEN}, thread, {_WHERE}, activity, operator, status, samples,"
        " details AS stack",
        "'sample'",
    ),
]
# What a file from before Python was sampled lacks.
_LATER_COLUMNS = {"status": "VARCHAR", "samples": "BIGINT"}


def _is_parquet(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _check_version(database: Any, link: Path, name: Path) -> None:
    pairs = database.execute("SELECT key, value FROM parquet_kv_metadata(?)", [str(link)])
    version = dict(pairs.fetchall()).get(VERSION_KEY.encode())
    if version is None:
        raise _core.TraceError(f"{name} is a Parquet file, but not one from `opscope export`")
    if version != str(_core.EVENT_SCHEMA_VERSION).encode():
        raise _core.TraceError(f"{name} comes from a newer opscope: upgrade this one")


@contextlib.contextmanager
def run_query(
    traces: Sequence[Path], query: str, steps: str | None
) -> Iterator[tuple[Any, _core.Report | None]]:
    """Yields a cursor, and what reading the traces had to say. A wrong query is a ValueError."""
    duckdb = require("duckdb", "sql", "SQL")
    if query.encode(errors="replace").decode() != query:
        raise ValueError("the query is not valid UTF-8")
    is_exported = any(map(_is_parquet, traces))
    if is_exported and (len(traces) > 1 or steps is not None):
        raise ValueError("name a Parquet file alone, and choose its steps with WHERE step")
    with tempfile.TemporaryDirectory(prefix="opscope-sql-") as folder:
        settings = {
            "autoinstall_known_extensions": False,  # A query must not download code.
            "temp_directory": folder,
        }
        try:
            with duckdb.connect(config=settings) as database:
                if not database.extract_statements(query):  # Before a long read.
                    raise ValueError("the query is empty")
                events, source = Path(folder, "events.parquet"), None
                if is_exported:
                    events.symlink_to(traces[0].absolute())  # DuckDB reads a name as a pattern.
                    _check_version(database, events, traces[0])
                else:
                    encoder = ParquetEncoder("sql", "SQL")
                    options = _core.ReportOptions(steps=steps)
                    source = _core.export(traces, events, options, False, encoder)
                stored = database.read_parquet(str(events), hive_partitioning=False)
                missing = [
                    f"NULL::{kind} AS {name}"
                    for name, kind in _LATER_COLUMNS.items()
                    if name not in stored.columns
                ]
                stored.project(", ".join(["*", *missing])).create_view("events")
                for name, columns, kinds in _TABLES:
                    rows = f"SELECT {columns} FROM events WHERE kind IN ({kinds})"
                    database.execute(f"CREATE VIEW {name} AS {rows}")
                database.execute("SET enable_progress_bar = false")  # It draws on standard output.
                yield database.execute(query), source
        except duckdb.ProgrammingError as error:
            raise ValueError(str(error)) from error
        except duckdb.Error as error:
            raise RuntimeError(str(error)) from error
