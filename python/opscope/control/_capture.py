"""One recording, from a start to a stop, and the outputs that it ends with."""

from __future__ import annotations

import itertools
import os
import shutil
import sys
import tempfile
import warnings
import weakref
from pathlib import Path

from opscope import _core
from opscope._profile import Run, profile
from opscope._recording import StrPath, print_report
from opscope.control._options import (
    SORTED_KEYS,
    STATES,
    TRACER_LEVELS,
    ProfilerOptions,
    check_choice,
)


def free_path(wanted: StrPath) -> Path:
    """`wanted`, or, if something is stored there, a numbered name beside it and a warning."""

    def is_taken(path: Path) -> bool:
        return any(path.iterdir()) if path.is_dir() else path.exists() and path.stat().st_size > 0

    first = Path(wanted).absolute()
    numbered = (first.with_stem(f"{first.stem}-{number}") for number in itertools.count(2))
    path = next(path for path in itertools.chain([first], numbered) if not is_taken(path))
    if path != first:
        warnings.warn(f"{first} exists and is kept; writing to {path} instead", stacklevel=2)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _free_folder(wanted: StrPath) -> Path:
    path = free_path(wanted)
    if path.is_file():  # An empty one, such as mkstemp leaves.
        path.unlink()
    return path


def _remove_scratch(folder: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


class Capture:
    """Records from its creation. It records into `profile_path`, if any, to survive a crash."""

    def __init__(self, options: ProfilerOptions) -> None:
        check_choice("state", options["state"], STATES)
        check_choice("sorted_key", options["sorted_key"], SORTED_KEYS)
        check_choice("tracer_level", options["tracer_level"], TRACER_LEVELS)
        self._options = options
        self._scratch = None
        if options["profile_path"]:
            self._folder = _free_folder(options["profile_path"])
        else:
            self._folder = Path(tempfile.mkdtemp(prefix="opscope-"))
            self._scratch = weakref.finalize(self, _remove_scratch, self._folder, os.getpid())
        self._gpu = options["state"] != "CPU"
        self.run: Run = profile(self._folder, gpu=self._gpu).__enter__()

    def reset(self) -> None:
        self.run.__exit__()
        self.run = profile(self._folder, force=True, gpu=self._gpu).__enter__()

    def finish(self, sorted_key: str | None = None, profile_path: StrPath | None = None) -> None:
        """Stops, prints the table and writes the files. The arguments override the options."""
        self.run.__exit__()
        options, folder = self._options, self._folder
        sort = sorted_key or options["sorted_key"]
        report = _core.events_report(
            folder,
            sort="" if sort == "default" else sort,
            detail=TRACER_LEVELS.index(options["tracer_level"]),
            by_thread=bool(options["output_thread_detail"]),
            with_devices=self._gpu,
        )
        print_report(report, sys.stdout, None, fit=False)
        try:
            if options["op_summary_path"]:
                with free_path(options["op_summary_path"]).open("w", encoding="utf-8") as file:
                    print_report(report, file, False, fit=False)
            if options["timeline_path"]:
                _core.write_timeline(folder, free_path(options["timeline_path"]))
            if profile_path:
                shutil.copytree(folder, _free_folder(profile_path), dirs_exist_ok=True)
        except OSError as error:
            if self._scratch is not None:
                self._scratch.detach()
            raise OSError(f"{error}. The trace is kept in {folder}") from error
        if self._scratch is not None:
            self._scratch()
