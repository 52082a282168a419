"""Reading recordings."""

from __future__ import annotations

import functools
import os
import warnings
from pathlib import Path
from typing import Any, TextIO

from opscope import _core
from opscope._parquet import ParquetEncoder

StrPath = str | os.PathLike[str]
Steps = str | range | slice | tuple[int | None, int | None] | list[int]


def steps_text(steps: Steps | None) -> str | None:
    """Spells any form of a range of steps as the command line does."""
    if steps is None or isinstance(steps, str):
        return steps
    if isinstance(steps, range | slice) and steps.step in (None, 1):
        steps = (steps.start, steps.stop)
    if not isinstance(steps, tuple | list) or len(steps) != 2:
        raise ValueError(f"steps must be a range such as '10:20' or (10, 20), not {steps!r}")
    return ":".join("" if bound is None else str(bound) for bound in steps)


def sample_count(samples: int | None) -> int:
    """Zero stands for "not given"."""
    if samples is not None and samples < 1:
        raise ValueError(f"samples must be at least 1, not {samples}")
    return samples or 0


def _has_width(descriptor: int) -> bool:
    # Importing readline sets COLUMNS behind os.environ's back, even where output is no terminal.
    return os.isatty(descriptor) or "COLUMNS" in os.environ


def print_report(report: _core.Report, file: TextIO, color: bool | None, fit: bool = True) -> None:
    """With `fit`, columns are dropped and names shortened to suit a terminal."""
    try:
        descriptor = file.fileno()
    except (AttributeError, OSError, ValueError):
        descriptor = -1
    text = report.text(descriptor, color, fit and _has_width(descriptor))
    encoding = getattr(file, "encoding", None) or "utf-8"
    file.write(text.encode(encoding, "replace").decode(encoding))


def _warn(report: _core.Report) -> None:
    for sentence in report.warnings():
        warnings.warn(f"opscope: {sentence}", RuntimeWarning, stacklevel=3)


class Table:
    """One view of a recording. Print it, or read its `rows`.

    table = opscope.load("trace").report("ops")
    slowest = table.rows[0]["name"]
    """

    def __init__(self, report: _core.Report) -> None:
        self._report = report
        self.view: str = report.view
        #: Sentences on what the reader should know: a crash, sampling, a missing feature.
        self.warnings: list[str] = report.warnings()
        #: How many records were lost or repaired, by counter.
        self.lost: dict[str, int] = report.lost
        #: The view's further figures, such as `median_ns` for steps.
        self.facts: dict[str, Any] = report.facts()
        self.wall_ns: int = report.wall_ns
        self.steps: int = report.steps
        #: The recorder's own estimated share of `wall_ns`.
        self.recorder_share: float = report.recorder_share

    @functools.cached_property
    def rows(self) -> list[dict[str, Any]]:
        """The rows of `--format json`, with times in integer nanoseconds."""
        return self._report.rows()

    @functools.cached_property
    def tables(self) -> dict[str, list[dict[str, Any]]]:
        """The rows of the view's further tables, by their keys in `--format json`."""
        return self._report.tables()

    def to_pandas(self) -> Any:
        """The rows as a `pandas.DataFrame`."""
        try:
            import pandas
        except ImportError as error:
            raise ImportError("to_pandas() needs pandas: pip install pandas") from error
        return pandas.DataFrame(self.rows, columns=self._report.keys())

    def __str__(self) -> str:
        return self._report.text(1, False, _has_width(1)).rstrip("\n")

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return self._report.html()


class Recording:
    """The traces of one run, one for each process. `opscope.load` makes one."""

    def __init__(self, *paths: StrPath) -> None:
        self._paths = [Path(path).absolute() for path in paths]

    @property
    def path(self) -> Path:
        """The recording's folder, or the first of the files that were named."""
        return self._paths[0]

    def report(
        self,
        view: str = "summary",
        *,
        sort: str | None = None,
        samples: int | None = None,
        steps: Steps | None = None,
        module: str | None = None,
        fold: bool = False,
        kind: str | None = None,
        libraries: bool = False,
        raw: bool = False,
        peak_tflops: float | None = None,
        peak_bandwidth: float | None = None,
        ray: str | None = None,
    ) -> Table:
        """Answers one question. The arguments are the options of `opscope report`.

        recording.report("ops", module="transformer.h.2", steps="10:20", sort="total")
        """
        options = {
            "view": view,
            "sort": sort or "",
            "samples": sample_count(samples),
            "steps": steps_text(steps),
            "module": module,
            "fold": fold,
            "kind": kind,
            "libraries": libraries,
            "raw": raw,
            "peak_tflops": peak_tflops,
            "peak_bandwidth": peak_bandwidth,
        }
        if ray is None:
            return Table(_core.make_report(self._traces(), _core.ReportOptions(**options)))
        from opscope._ray import report_on_ray

        return Table(report_on_ray(ray, self._traces(), options))

    def export(
        self,
        path: StrPath,
        *,
        steps: Steps | None = None,
        force: bool = False,
        raw: bool = False,
        peak_tflops: float | None = None,
        peak_bandwidth: float | None = None,
    ) -> Path:
        """Writes a file as `opscope export` does, in the format that its ending names.

        recording.export("report.html")
        recording.export("slow.pftrace", steps=(37, 38))
        """
        encoder = ParquetEncoder() if _core.is_parquet(path) else None
        options = _core.ReportOptions(
            steps=steps_text(steps), raw=raw, peak_tflops=peak_tflops, peak_bandwidth=peak_bandwidth
        )
        _warn(_core.export(self._traces(), path, options, force, encoder))
        return Path(path)

    def sql(self, query: str, *, steps: Steps | None = None) -> list[dict[str, Any]]:
        """Runs DuckDB over the tables of `opscope sql`.

        recording.sql("SELECT step, duration_ns FROM steps ORDER BY 2 DESC LIMIT 3")
        """
        from opscope._sql import run_query

        with run_query(self._traces(), query, steps_text(steps)) as (cursor, source):
            keys = _core.QueryResult("json", [column[0] for column in cursor.description]).keys()
            rows = [dict(zip(keys, row, strict=True)) for row in cursor.fetchall()]
        if source is not None:
            _warn(source)
        return rows

    def _traces(self) -> list[Path]:
        if not self._paths:
            raise RuntimeError("nothing is recorded yet: use `with opscope.profile() as run:`")
        return self._paths


def load(path: StrPath, *more_paths: StrPath) -> Recording:
    """Opens a recording's folder, or files from it. Raises `TraceError` if it cannot be read.

    print(opscope.load("trace").report("modules"))
    """
    _core.check_traces([path, *more_paths])
    return Recording(path, *more_paths)


def diff(
    before: Recording | StrPath,
    after: Recording | StrPath,
    *,
    steps: Steps | None = None,
    kind: str | None = None,
    sort: str | None = None,
    raw: bool = False,
    output: StrPath | None = None,
    force: bool = False,
) -> Table:
    """Compares two recordings as `opscope diff` does. `output` gets an HTML page.

    assert opscope.diff("before", "after").facts["slowdown"] < 0.05
    """
    old, new = (it._traces() if isinstance(it, Recording) else [Path(it)] for it in (before, after))
    options = _core.ReportOptions(sort=sort or "", steps=steps_text(steps), kind=kind, raw=raw)
    return Table(_core.make_diff(old, new, options, output=output, force=force))
