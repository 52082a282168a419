"""Records torch.compile's work.

Its phases do not reach a plain RecordFunction callback, but Dynamo hands each begin and end to
torch's structured logging, which unlike Dynamo is imported along with torch. Nothing here holds a
tensor or names torch, so Dynamo does not try to compile these functions.
"""

from __future__ import annotations

import functools
import sys
import threading
from types import ModuleType
from typing import Any

from opscope import _core
from opscope._compiled._dynamo import compilation_breaks

_LONGEST_NOTE = 2000
_NO_REASON = "Unknown fail_and_restart_analysis"  # Dynamo's words where it has kept none.

_functions: dict[str, str] = {}  # By compile id.


class _OpenPhases(threading.local):
    def __init__(self) -> None:
        self.phases: list[list[str]] = []  # Lists, so that each has an address of its own.
        self.last_metrics: object = None


_open = _OpenPhases()


def _note(note: _core.Note, text: object) -> None:
    if text:
        _core.note_compilation(note, str(text).strip()[:_LONGEST_NOTE])


def _latest_metrics() -> Any:
    return next(reversed(sys.modules["torch._dynamo.utils"].get_compilation_metrics()), None)


def _describe() -> None:
    metrics = _latest_metrics()
    if metrics is None or metrics is _open.last_metrics:
        return
    graph = str(metrics.compile_id)
    if metrics.co_name:
        _functions[graph] = metrics.co_name
        _note(_core.Note.FUNCTION, metrics.co_name)
    elif metrics.is_forward is False and graph in _functions:
        _note(_core.Note.FUNCTION, f"{_functions[graph]} (backward)")
    _note(_core.Note.REASON, metrics.recompile_reason)
    if metrics.fail_type:
        _note(_core.Note.ERROR, f"{metrics.fail_type}: {metrics.fail_reason}")
    line, _, own_reason = compilation_breaks.get(graph, "").partition("\n")
    for reason in sorted(metrics.restart_reasons or ()):
        summary = reason.split("  Hint:")[0].split("Developer debug context")[0]
        if summary == _NO_REASON and own_reason:
            summary = own_reason
        _note(_core.Note.GRAPH_BREAK, f"{line}: {summary}" if line else summary)


def _record_phase(name: str, phase: str) -> None:
    phases = _open.phases
    # Inductor's pool of threads builds files for a compilation that is waiting for them.
    if phase == "B" and _core.is_recording() and (phases or name != "compile_file"):
        if not phases:
            _open.last_metrics = _latest_metrics()
        phases.append([name])
        _core.begin_compile_phase(phases[-1], name)
    elif phase == "E" and [name] in phases:
        ended = None
        while ended != [name]:  # An exception may have skipped the ends of inner ones.
            ended = phases.pop()
            try:
                if not phases:
                    _describe()
            finally:
                _core.end_span(ended)


def install(logging: ModuleType) -> None:
    """`logging` is torch._logging."""
    log = logging.trace_structured

    @functools.wraps(log)
    def record_and_log(name: str, *arguments: Any, **options: Any) -> Any:
        if name == "chromium_event":
            try:
                event = options["payload_fn"]()
                _record_phase(event["name"], event["ph"])
            except Exception as error:
                _core.add_notice(f"Compilations are not all recorded with this torch: {error!r}.")
        return log(name, *arguments, **options)

    vars(logging)["trace_structured"] = record_and_log
