"""Detects, during a trace, what Python does without the dispatcher.

torch's classes are patched for as long as any thread traces, and the patches pass the other
threads' calls on. A torch function mode would need no patches, but torch takes other paths under
one, and so would not run what it runs in eager.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

import torch
import torch.utils.dlpack
from torch import Tensor
from torch.nn import Module

from opscope.tracing import _native
from opscope.tracing._guards import GuardBuilder

LIBRARIES = (
    *(os.path.dirname(file) + os.sep for file in (torch.__file__, os.path.dirname(__file__))),
    contextlib.__file__,
)
_ABSENT = object()

_READS = "reads a tensor outside the dispatcher"
_RUNS_PYTHON = "has Python code run later, which a replay would not"
_TENSOR_METHODS = {
    **dict.fromkeys(("tolist", "numpy", "data_ptr", "const_data_ptr", "untyped_storage"), _READS),
    **dict.fromkeys(("storage_offset", "__dlpack__", "apply_", "map_", "map2_"), _READS),
    **dict.fromkeys(("register_hook", "register_post_accumulate_grad_hook"), _RUNS_PYTHON),
    "retain_grad": "keeps a gradient that a replay would not",
    "backward": "runs inside it; trace the model and the loss, and call backward outside",
}
_SEEDING = ("manual_seed", "seed", "set_rng_state", "get_rng_state")


class _Thread(threading.local):
    builder: GuardBuilder | None = None


_thread = _Thread()
_lock = threading.Lock()
_users = 0
_undo: list[tuple[Any, str, Any]] = []


def source() -> str:
    """The innermost line that is neither torch's nor opscope's."""
    return _native.load().innermost_source(LIBRARIES)


def _fall_back(reason: str) -> None:
    if _thread.builder is not None:
        _native.load().fall_back(reason, source(), False)


@contextlib.contextmanager
def fall_back_on_error() -> Iterator[None]:
    """For looking at the program's objects, which may raise anything when they are asked."""
    try:
        yield
    except Exception as error:
        _native.load().fall_back(
            f"tracing failed: {type(error).__name__}: {error}", source(), False
        )


@functools.lru_cache(maxsize=256)
def _with_fallback(function: Callable[..., Any], reason: str) -> Callable[..., Any]:
    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        _fall_back(reason)
        return function(*args, **kwargs)

    return wrapper


def _read(module: Any, name: str) -> None:
    builder = _thread.builder
    assert builder is not None
    _thread.builder = None  # Looking at a module reads its attributes too.
    try:
        with fall_back_on_error():
            builder.read(module, name)
    finally:
        _thread.builder = builder


def _module_patches() -> Iterator[tuple[Any, str, Any]]:
    # Assigning to __call__ would have Python go through every subclass.
    native, call = _native.load(), Module._call_impl

    @functools.wraps(call)
    def call_module(module: Any, /, *args: Any, **kwargs: Any) -> Any:
        native.enter_module(module)
        try:
            return call(module, *args, **kwargs)
        finally:
            native.leave_module()

    yield Module, "__getattribute__", native.make_get_attribute(_thread, _read)
    yield Module, "_call_impl", call_module


def _tensor_patches() -> Iterator[tuple[Any, str, Any]]:
    for name, problem in _TENSOR_METHODS.items():
        if hasattr(Tensor, name):
            yield Tensor, name, _with_fallback(getattr(Tensor, name), f".{name}() {problem}")
    data, grad = Tensor.data, Tensor.grad

    def get_data(tensor: Any) -> Any:
        alias = data.__get__(tensor)
        _native.load().add_alias(alias, tensor)
        return alias

    set_data = _with_fallback(
        data.__set__, "assigning to .data goes round the dispatcher; use copy_()"
    )
    yield Tensor, "data", property(get_data, set_data)
    get, put, delete = (
        _with_fallback(f, "it uses .grad") for f in (grad.__get__, grad.__set__, grad.__delete__)
    )
    yield Tensor, "grad", property(get, put, delete)


def _function_patches() -> Iterator[tuple[Any, str, Any]]:
    seeds = "sets or reads the random state, as activation checkpointing also does"
    for owner, names, problem in (
        (torch, _SEEDING, seeds),
        (torch.random, _SEEDING, seeds),
        (torch.cuda, (*_SEEDING, "manual_seed_all"), seeds),
        (torch, ("to_dlpack",), _READS),
        (torch.utils.dlpack, ("to_dlpack",), _READS),
        (torch.autograd, ("backward", "grad"), _TENSOR_METHODS["backward"]),
    ):
        for name in filter(functools.partial(hasattr, owner), names):
            yield (
                owner,
                name,
                _with_fallback(getattr(owner, name), f"{owner.__name__}.{name}() {problem}"),
            )

    frames = sys.modules.get("torch._dynamo.eval_frame")
    choose = getattr(frames, "_callback_from_stance", None)
    if choose is None:
        return

    def before_compiled_code(callback: Any) -> Any:
        if callback and _native.load().is_tracing():
            _fall_back("it calls code that torch.compile has compiled")
            _stop()  # Dynamo must not see the patches.
        return choose(callback)

    yield frames, "_callback_from_stance", before_compiled_code


class _DynamoFinder:
    """Takes the patches off while Dynamo is imported, as it is by a custom operator's first call.

    Dynamo lists torch's functions then. It would keep the patched ones, or fail on them.
    """

    def __init__(self) -> None:
        self.importers: list[int] = []  # The threads that have done so.

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "torch._dynamo" else None
        if spec is None or spec.loader is None:
            return None
        loader, execute = spec.loader, spec.loader.exec_module

        def execute_unpatched(module: Any) -> None:
            del vars(loader)["exec_module"]
            with _lock:
                self.importers.append(threading.get_ident())
                _restore()
                try:
                    execute(module)
                finally:
                    if _users != 0:
                        _patch()

        vars(loader)["exec_module"] = execute_unpatched
        return spec


_finder = _DynamoFinder()


def _patch() -> None:
    sys.meta_path.insert(0, _finder)
    for owner, name, patch in [*_module_patches(), *_tensor_patches(), *_function_patches()]:
        _undo.append((owner, name, vars(owner).get(name, _ABSENT)))
        setattr(owner, name, patch)


def _restore() -> None:
    if _finder in sys.meta_path:
        sys.meta_path.remove(_finder)
    while _undo:
        owner, name, original = _undo.pop()
        if original is _ABSENT:
            delattr(owner, name)
        else:
            setattr(owner, name, original)


def _stop() -> None:
    global _users
    if _thread.builder is None:
        return
    _thread.builder = None
    with _lock:
        _users -= 1
        if _users == 0:
            _restore()


@contextlib.contextmanager
def patch_torch(builder: GuardBuilder) -> Iterator[None]:
    """Tells `builder` what this thread reads of modules, and the tracer of what it cannot see."""
    global _users
    try:
        with _lock:
            _users += 1
            _thread.builder = builder
            imports = len(_finder.importers)
            if _users == 1:
                _patch()
        yield
        if set(_finder.importers[imports:]) - {threading.get_ident()}:
            _native.load().fall_back("another thread imported Dynamo meanwhile", source(), True)
    finally:
        _stop()


def _after_fork() -> None:
    global _lock, _users
    _lock, _users = threading.Lock(), int(_thread.builder is not None)
    if _users == 0:
        _restore()


os.register_at_fork(after_in_child=_after_fork)
