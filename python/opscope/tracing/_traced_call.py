"""Runs a function that is being traced, and tells src/replay/python what only Python can see."""

from __future__ import annotations

import importlib
import inspect
import random
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from opscope._core import module_id, read_ticks, replay_returned, span_api
from opscope.tracing import _native
from opscope.tracing._graph import GraphError
from opscope.tracing._guards import GuardBuilder, Guards
from opscope.tracing._names import Names
from opscope.tracing._objects import UnsupportedType, argument_parts, has_only_dict, leaves
from opscope.tracing._options import ReplayMismatch
from opscope.tracing._patches import LIBRARIES, fall_back_on_error, patch_torch
from opscope.tracing._structure import Arguments, Structure, StructureWalker

# What the C++ side looks up here.
__all__ = [
    "LIBRARIES",
    "Arguments",
    "GraphError",
    "ReplayMismatch",
    "argument_parts",
    "has_only_dict",
    "module_id",
    "read_ticks",
    "replay_returned",
    "run_traced",
    "span_api",
]


class TracedCall(NamedTuple):
    result: Any
    outputs: list[Any]
    structure: Structure | None
    guards: Guards
    arguments: list[tuple[Any, str]]  # The tensors among them, with their names.
    state: Names


def _code_of(function: Any) -> Any:
    return inspect.unwrap(function.forward if isinstance(function, torch.nn.Module) else function)


def _definition(function: Any) -> str:
    code = getattr(_code_of(function), "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}" if code else ""


def _named_arguments(function: Any, args: Any, kwargs: Any) -> Iterator[tuple[Any, str]]:
    target = function.forward if isinstance(function, torch.nn.Module) else function
    try:
        named = dict(inspect.signature(target).bind_partial(*args).arguments)
    except (TypeError, ValueError):
        named = {"input": args}
    seen: dict[int, Any] = {}
    for name, value in (named | kwargs).items():
        yield from leaves(value, name, seen)


def _other_random_states() -> tuple[Any, ...]:
    # NumPy loads this late, and torch may be what loads it. That must not pass for a draw.
    parts = importlib.import_module("numpy.random").get_state() if sys.modules.get("numpy") else ()
    return random.getstate(), [bytes(part) if hasattr(part, "tobytes") else part for part in parts]


def run_traced(
    function: Callable[..., Any],
    args: Any,
    kwargs: Any,
    objects: list[Any],
    similar: Guards | None,
) -> TracedCall:
    """Raises only what the function raises. `similar` are the guards of a trace of other sizes."""
    builder = similar.builder.continued() if similar and similar.builder else GuardBuilder()
    arguments: list[tuple[Any, str]] = []
    random_states, before = None, Arguments([])
    with fall_back_on_error():
        arguments += _named_arguments(function, args, kwargs)
        before = Arguments(objects)
        builder.scan(function, "self", 0)
        for value, name in arguments:
            if inspect.isfunction(value):
                builder.scan(value, name, 0)
        random_states = _other_random_states()
    with patch_torch(builder):
        box = [function(*args, **kwargs)]  # No variable holds it, as its references are counted.
    with fall_back_on_error():
        return _describe(function, arguments, before, box, builder, random_states)
    return TracedCall(box[0], [], None, Guards([], [], [], []), [], Names([], []))


def _describe(
    function: Any,
    arguments: list[tuple[Any, str]],
    before: Arguments,
    box: list[Any],
    builder: GuardBuilder,
    random_states: Any,
) -> TracedCall:
    def fall_back(reason: str, is_transient: bool = False) -> None:
        _native.load().fall_back(reason, _definition(function), is_transient)

    if change := builder.change():
        fall_back(f"it reassigns or changes {change}; update a tensor in place instead", True)
    if builder.unsupported_reason:
        fall_back(builder.unsupported_reason)
    if _other_random_states() != random_states:
        other_cause = ", or another thread did meanwhile" if threading.active_count() > 1 else ""
        fall_back(
            f"it draws from Python's or NumPy's random generator{other_cause}; draw with torch",
            True,
        )
    walker = StructureWalker(before, builder.is_state)
    outputs, structure = walker.tensors, None
    try:
        structure = walker.walk(box)
    except UnsupportedType as unsupported:
        fall_back(
            f"{'an argument is left with' if walker.has_result else 'it returns'} {unsupported}"
        )
    if structure and (shared := walker.shared_object()) is not None:
        problem = "something else holds too; pass it as an argument"
        fall_back(f"it returns {UnsupportedType(shared, problem)}", True)
    tensors = [row for row in arguments if isinstance(row[0], torch.Tensor)]
    returned = {id(output) for output in outputs}
    guards = builder.guards(bool(change), lambda t: id(t) in returned or _native.load().was_used(t))
    return TracedCall(box[0], outputs, structure, guards, tensors, builder.names())
