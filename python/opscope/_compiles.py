"""Records torch.compile's work. Its phases do not reach a plain RecordFunction callback, but they
all pass through one method of Dynamo's logger.

Nothing here holds a tensor or names torch, so Dynamo does not try to compile these functions.
"""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable
from importlib import util
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from opscope import _core

_LOGGER_MODULE = "torch._dynamo.utils"
_LONGEST_NOTE = 2000


class _Open(threading.local):
    def __init__(self) -> None:
        self.phases: list[list[str]] = []  # Lists, so that each has an address of its own.
        self.last_metrics: object = None


_open = _Open()


def _note(note: _core.Note, text: object) -> None:
    if text:
        _core.note_compilation(note, str(text).strip()[:_LONGEST_NOTE])


def _latest_metrics(utils: ModuleType) -> Any:
    return next(reversed(utils.get_compilation_metrics()), None)


def _describe(utils: ModuleType, functions: dict[str, str]) -> None:
    metrics = _latest_metrics(utils)
    if metrics is None or metrics is _open.last_metrics:
        return
    graph = str(metrics.compile_id)
    if metrics.co_name:
        functions[graph] = metrics.co_name
        _note(_core.Note.FUNCTION, metrics.co_name)
    elif metrics.is_forward is False and graph in functions:
        _note(_core.Note.FUNCTION, f"{functions[graph]} (backward)")
    _note(_core.Note.REASON, metrics.recompile_reason)
    if metrics.fail_type:
        _note(_core.Note.ERROR, f"{metrics.fail_type}: {metrics.fail_reason}")
    for reason in sorted(metrics.restart_reasons or ()):
        _note(
            _core.Note.GRAPH_BREAK, reason.split("  Hint:")[0].split("Developer debug context")[0]
        )


def _watch_logger(utils: ModuleType) -> None:
    logger = utils.ChromiumEventLogger
    log = logger._log_timed_event
    functions: dict[str, str] = {}

    def follow(name: str, phase: str) -> None:
        phases = _open.phases
        if phase == "B" and _core.is_recording():
            if not phases:
                _open.last_metrics = _latest_metrics(utils)
            phases.append([name])
            _core.begin_compile_phase(phases[-1], name)
        elif phase == "E" and [name] in phases:
            ended = None
            while ended != [name]:  # An exception may have skipped the ends of inner ones.
                ended = phases.pop()
                try:
                    if not phases:
                        _describe(utils, functions)
                finally:
                    _core.end_span(ended)

    @functools.wraps(log)
    def log_and_record(
        self: Any, event_name: str, time_ns: int, phase: str, *more: Any, **options: Any
    ) -> Any:
        _guarded(follow, event_name, phase)
        return log(self, event_name, time_ns, phase, *more, **options)

    logger._log_timed_event = log_and_record


def _guarded(action: Callable[..., None], *arguments: Any) -> None:
    try:
        action(*arguments)
    except Exception as error:
        _core.add_notice(f"Compilations are not recorded in full with this torch: {error!r}.")


class _LoggerWatcher:
    """An import finder that waits for Dynamo, which takes seconds to import."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != _LOGGER_MODULE:
            return None
        sys.meta_path.remove(self)
        spec = util.find_spec(name)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_then_watch(module: ModuleType) -> None:
            execute(module)
            _guarded(_watch_logger, module)

        vars(spec.loader)["exec_module"] = execute_then_watch
        return spec


def install() -> None:
    if _LOGGER_MODULE in sys.modules:
        _watch_logger(sys.modules[_LOGGER_MODULE])
    else:
        sys.meta_path.insert(0, _LoggerWatcher())
