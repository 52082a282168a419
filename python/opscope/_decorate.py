"""Running totals for one model, with no `with` block and no output path."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import os
import shutil
import sys
import tempfile
import types
import weakref
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from opscope import _core, _sessions
from opscope._recording import print_report, sample_count


class _TimedMethod:
    """Replaces a method on a class. Only the instances that are listed here are timed."""

    def __init__(self, owner: type, name: str) -> None:
        from torch.compiler import is_dynamo_compiling

        self.instances: list[int] = []
        self._owner, self._name, self._own = owner, name, vars(owner).get(name)
        instances, identity, call_method = self.instances, id, _core.call_method
        span = "" if name == "forward" else name
        function = inspect.getattr_static(owner, name)

        def timed(*args: Any, **kwargs: Any) -> Any:
            if is_dynamo_compiling() or not args or identity(args[0]) not in instances:
                return function(*args, **kwargs)
            return call_method(span, function, args, kwargs)

        # Dynamo counts recompiles by code object, so each wrapper needs its own. TorchScript reads
        # the wrapped source but the wrapper's globals, so those are the wrapped function's.
        wrapper = types.FunctionType(
            timed.__code__.replace(), function.__globals__, closure=timed.__closure__
        )
        setattr(owner, name, functools.update_wrapper(wrapper, function))

    def restore(self) -> None:
        if self._own is None:
            delattr(self._owner, self._name)
        else:
            setattr(self._owner, self._name, self._own)


@dataclasses.dataclass
class _Decoration:
    methods: list[str]
    module_id: int
    trace: _core.KeptFile
    undo: Callable[[], object]


_timed_methods: dict[tuple[type, str], _TimedMethod] = {}
_decorations: dict[int, _Decoration] = {}


def _untraced(model: Any) -> Any:
    from opscope.tracing._traced import TracedModule

    return model._opscope_original if isinstance(model, TracedModule) else model


def _unwrap(model: Any) -> Any:
    import torch

    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"expected a torch.nn.Module, not {type(model).__name__}")
    model = _untraced(model)
    while "_orig_mod" in model._modules:  # torch.compile's wrapper.
        model = _untraced(model._orig_mod)
    return model


def _methods_to_wrap(model: Any, methods: list[str]) -> list[tuple[type, str, int]]:
    """Each as its class, its name and the instance's address. Checks all before any is wrapped."""
    found = []
    unwrapped = [(path, _unwrap(module)) for path, module in model.named_modules()]
    modules = list({id(module): (path, module) for path, module in unwrapped}.values())
    for name in (name for name in methods if name != "backward"):
        for path, module in modules:
            if name in vars(module):
                raise ValueError(
                    f"module {path or '(the root)'!r} ({type(module).__name__}) has its own "
                    f"attribute {name!r}, which hides its class's method. Remove it, or leave "
                    f"{name!r} out of `methods`"
                )
        owners = [
            module
            for _, module in modules
            if inspect.isfunction(inspect.getattr_static(type(module), name, None))
        ]
        if not owners and name != "forward":
            raise ValueError(f"no module of this {type(model).__name__} has a method {name!r}")
        # The recorder sees modules being called. Only a direct `model.forward(x)` needs more.
        found += [(type(m), name, id(m)) for m in owners if name != "forward" or m is model]
    return found


def _start_hidden_recording() -> tuple[int, _core.KeptFile]:
    """The session and its file, which is unlinked at once so that no exit leaves it behind."""
    folder = Path(tempfile.mkdtemp(prefix="opscope-"))
    try:
        session, _ = _sessions.start(_core.Options("modules", temporary=True, gpu=False), folder)
        return session, _core.KeptFile(next(folder.glob("*.opscope")), os.O_RDONLY)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _undo(address: int, session: int, wrapped: list[tuple[type, str, int]]) -> None:
    _sessions.stop(session)
    del _decorations[address]
    for owner, name, instance in wrapped:
        _timed_methods[owner, name].instances.remove(instance)
        if not _timed_methods[owner, name].instances:
            _timed_methods.pop((owner, name)).restore()


def decorate(model: Any, methods: Iterable[str] | None = None) -> Any:
    """Adds up the time of each module of `model` from now on, and returns `model`.

        opscope.decorate(model, methods=["forward", "generate"])
        model.generate(prompt)
        opscope.print_modules(model)

    `methods` is "forward" and "backward" by default. Classes are changed and instances never are,
    so the model saves and loads as before. Decorating again starts from zero.
    """
    inner = _unwrap(model)
    names = ["forward", "backward"] if methods is None else methods
    names = [names] if isinstance(names, str) else list(dict.fromkeys(names))
    wrapped = _methods_to_wrap(inner, names)
    undecorate(inner)
    session, trace = _start_hidden_recording()
    for owner, name, instance in wrapped:
        if (owner, name) not in _timed_methods:
            _timed_methods[owner, name] = _TimedMethod(owner, name)
        _timed_methods[owner, name].instances.append(instance)
    undo = weakref.finalize(inner, _undo, id(inner), session, wrapped)
    undo.atexit = False
    module_id = _core.module_id(_untraced(model))
    for module in model.modules():  # Those that are never called get a line too.
        _core.require_module(_core.module_id(_untraced(module)))
    _decorations[id(inner)] = _Decoration(names, module_id, trace, undo)
    return model


def undecorate(model: Any) -> None:
    """Undoes `decorate`, and discards the totals. Does nothing to a model that is not decorated."""
    decoration = _decorations.get(id(_unwrap(model)))
    if decoration is not None:
        decoration.undo()


def print_modules(model: Any, samples: int | None = None, color: bool | None = None) -> None:
    """Writes a decorated model's totals to `sys.stdout`, a line for each method of each module.

    `samples` is how many the model has processed since `decorate`, and adds the time a sample.
    Leaves are red, or marked `*` without colour; by default a terminal gets colour.
    """
    decoration = _decorations.get(id(_unwrap(model)))
    if decoration is None:
        raise ValueError(
            f"this {type(model).__name__} is not decorated: call opscope.decorate(model), "
            "run it, then print it"
        )
    try:
        trace = f"/proc/self/fd/{decoration.trace.fileno()}"
    except OSError:
        raise _core.TraceError(
            "the totals are lost, since the program closed the descriptor of the file that held "
            "them. Call opscope.decorate(model) after closing descriptors"
        ) from None
    _core.resolve_deferred_modules()
    count = sample_count(samples)
    report = _core.methods_report(trace, decoration.module_id, decoration.methods, count)
    print_report(report, sys.stdout, color)
