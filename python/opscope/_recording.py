"""Reading recordings."""

from __future__ import annotations

import functools
import os
from pathlib import Path
from typing import Any, TextIO

from opscope import _core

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
        self.wall_ns: int = report.wall_ns
        self.steps: int = report.steps
        #: The recorder's own estimated share of `wall_ns`.
        self.recorder_share: float = report.recorder_share

    @functools.cached_property
    def rows(self) -> list[dict[str, Any]]:
        """The rows of `--format json`, with times in integer nanoseconds."""
        return self._report.rows()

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
    ) -> Table:
        """Answers one question. The arguments are the options of `opscope report`.

        recording.report("ops", module="transformer.h.2", steps="10:20", sort="total")
        """
        if not self._paths:
            raise RuntimeError("nothing is recorded yet: use `with opscope.profile() as run:`")
        count, window = sample_count(samples), steps_text(steps)
        return Table(_core.make_report(self._paths, view, sort or "", count, window, module, fold))


def load(path: StrPath, *more_paths: StrPath) -> Recording:
    """Opens a recording's folder, or files from it. Raises `TraceError` if it cannot be read.

    print(opscope.load("trace").report("modules"))
    """
    _core.check_traces([path, *more_paths])
    return Recording(path, *more_paths)
