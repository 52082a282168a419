"""Builds and loads src/replay, the part of the tracer that is compiled against the user's torch."""

from __future__ import annotations

import functools
import importlib.machinery
import importlib.util
import sysconfig
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, cast

import torch

from opscope import _adapter
from opscope.tracing._options import Options


class Function(Protocol):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...
    def graphs_for(self, args: Any, kwargs: Any, /) -> tuple[str, str, list[Any], list[Any]]: ...
    def statistics(self) -> tuple[int, list[tuple[str, str, int]], int]: ...
    def clear_traces(self) -> None: ...


class Replay(Protocol):
    """From is_tracing on, the functions act only while this thread is traced, outside any operator.

    All of those but was_used return whether that is so, and tracing has not fallen back to eager.
    """

    def Function(
        self, function: Callable[..., Any], name: str, options: Options, /
    ) -> Function: ...
    def innermost_source(self, skipped_prefixes: tuple[str, ...], /) -> str: ...
    def make_get_attribute(self, thread: Any, on_read: Callable[[Any, str], None], /) -> Any: ...
    def is_tracing(self) -> bool: ...
    def was_used(self, tensor: Any, /) -> bool: ...
    def enter_module(self, module: Any, /) -> bool: ...
    def leave_module(self) -> bool: ...
    def add_alias(self, alias: Any, original: Any, /) -> bool: ...
    def fall_back(self, reason: str, source: str, is_transient: bool, /) -> bool: ...


def library() -> _adapter.Library:
    python_headers = Path(sysconfig.get_path("include"))
    if not (python_headers / "Python.h").exists():
        raise _adapter.BuildError(
            "Python's headers were not found to build the tracer. Install them "
            "(apt-get install python3-dev)."
        )
    torch_libraries = Path(torch.__file__).parent / "lib"
    flags = [f"-I{python_headers}", f"-L{torch_libraries}", "-ltorch_python", "-ffp-contract=off"]
    if torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512"):
        flags += ["-mavx2", "-mfma", "-mf16c", "-DCPU_CAPABILITY=AVX2", "-DCPU_CAPABILITY_AVX2"]
    return _adapter.Library(
        name="replay",
        title="the tracer",
        units=[
            "replay/*.cpp",
            "replay/python/*.cpp",
            ("graph/*.cpp", "graph/passes/*.cpp"),
            "replay/kernel/*.cpp",
        ],
        headers=["replay/**/*.h", "graph/**/*.h", "record/span_api.h", "record/engine.h"],
        flags=flags,
        seconds=60,
    )


@functools.cache
def _load() -> Replay | str:
    try:
        path = _adapter.build(library())
    except _adapter.BuildError as error:
        return str(error)
    loader = importlib.machinery.ExtensionFileLoader("opscope.tracing._replay", str(path))
    spec = importlib.machinery.ModuleSpec(loader.name, loader, origin=loader.path)
    try:
        return cast(Replay, importlib.util.module_from_spec(spec))
    except ImportError as error:
        return f"the tracer does not load ({error}). Delete {path} to build it again."


def load() -> Replay:
    """Raises BuildError. A build that failed is not tried again in this process."""
    loaded = _load()
    if isinstance(loaded, str):
        raise _adapter.BuildError(loaded)
    return loaded
