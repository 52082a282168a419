"""Gathers call sites while Inductor generates code, and keeps them with what it caches."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import re
import sys
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from opscope._compiled import _wrapper
from opscope._compiled._origins import InputGraph
from opscope._compiled._region import current_region

_STORED = "_opscope_call_sites_1"  # An attribute of a CompiledFxGraph, which holds plain data.
_PROVENANCE = "set_kernel_post_grad_provenance_tracing"
_PARTITION = re.compile(r"partition_\d+")
_CACHED = (
    "it came from a cache entry that was written without opscope, or for other code. Run once with "
    "an empty folder as TORCHINDUCTOR_CACHE_DIR."
)
_NO_PYTHON = (
    "with cpp_wrapper or fx_wrapper, its kernels are not called from Python. Turn that off."
)

_input: contextvars.ContextVar[InputGraph | None] = contextvars.ContextVar("input", default=None)
_kernels: weakref.WeakKeyDictionary[Any, list[_wrapper.Site]] = weakref.WeakKeyDictionary()
_statements: weakref.WeakKeyDictionary[Any, list[tuple[str, _wrapper.Site]]]
_statements = weakref.WeakKeyDictionary()


@contextlib.contextmanager
def _compiling(graph: InputGraph) -> Iterator[None]:
    token = _input.set(graph)
    try:
        yield
    finally:
        _input.reset(token)


def _lowering() -> Any:
    return sys.modules["torch._inductor.virtualized"].V.graph


def _runs_python(lowering: Any) -> bool:
    return not (lowering.cpp_wrapper or lowering.fx_wrapper)


def _observed(function: Callable[..., Any], observe: Callable[..., None], after: bool) -> Any:
    """`observe` gets the graph that is being compiled, and then the function's arguments."""

    def call_observer(args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if graph := _input.get():
            with graph.region.giving_up_on_error():
                observe(graph, *args, **kwargs)

    @functools.wraps(function)
    def call_and_observe(*args: Any, **kwargs: Any) -> Any:
        if not after:
            call_observer(args, kwargs)
        result = function(*args, **kwargs)
        if after:
            call_observer(args, kwargs)
        return result

    return call_and_observe


def _note_kernel(graph: InputGraph, schedule: Any, name: str, is_extern: bool = False) -> None:
    if not is_extern:
        lowering = _lowering()
        site = _wrapper.describe_kernel(name, schedule, graph, lowering.sizevars.shape_env)
        _kernels.setdefault(lowering.wrapper_code, []).append(site)


def _note_statements(graph: InputGraph, wrapper: Any, *_: Any, **__: Any) -> None:
    if _runs_python(lowering := _lowering()):
        entries, kernels = wrapper.wrapper_call._lines, _kernels.get(wrapper, [])
        _statements.setdefault(lowering, []).extend(
            _wrapper.find_statements(entries, kernels, graph)
        )


def _store(graph: InputGraph, compiled: Any, _: Any, lowering: Any, *__: Any, **___: Any) -> None:
    sites = None
    if _runs_python(lowering):
        sites = _wrapper.find_lines(compiled.source_code, _statements.pop(lowering))
    setattr(compiled, _STORED, (graph.fingerprint, sites))


def _mark(graph: InputGraph, compiled: Any, *_: Any, **__: Any) -> None:
    fingerprint, stored = getattr(compiled, _STORED, (None, {}))
    is_backward = bool(compiled.fx_kwargs.get("is_backward"))
    if stored is None or fingerprint != graph.fingerprint:
        return graph.region.give_up(_NO_PYTHON if stored is None else _CACHED, is_backward)
    call = getattr(compiled.current_callable, "__func__", compiled.current_callable)
    if Path(call.__code__.co_filename).read_text() != compiled.source_code:
        return graph.region.give_up("its generated code has been edited.", is_backward)
    partitions = [it for name, it in call.__globals__.items() if _PARTITION.fullmatch(name)]
    sites = {line: graph.call_site(*site) for line, site in stored.items()}
    return graph.region.mark([call, *partitions], compiled.source_code, sites)


def _hook_entry(compile_fx: ModuleType) -> None:
    compile_graph = compile_fx.compile_fx

    @functools.wraps(compile_graph)
    def compile_as_input(model_: Any, example_inputs_: Any, *args: Any, **kwargs: Any) -> Any:
        region, outer, graph = current_region(), _input.get(), None
        if region and not (outer and outer.region is region):  # It calls itself.
            with region.giving_up_on_error():
                graph = InputGraph(region, model_)
        if graph is None:
            return compile_graph(model_, example_inputs_, *args, **kwargs)
        inner = args[0] if args else kwargs.pop("inner_compile", compile_fx.compile_fx_inner)

        @functools.wraps(inner)
        def lower(gm: Any, *args: Any, **kwargs: Any) -> Any:
            """The backward comes here later, when it first runs."""
            with _compiling(graph), graph.lowering(gm):
                return inner(gm, *args, **kwargs)

        with _compiling(graph):
            return compile_graph(model_, example_inputs_, lower, *args[1:], **kwargs)

    vars(compile_fx)["compile_fx"] = compile_as_input


def install(compile_fx: ModuleType) -> None:
    """`compile_fx` is the module torch._inductor.compile_fx."""
    provenance = getattr(sys.modules["torch._inductor.debug"], _PROVENANCE)
    observed = _observed(provenance, _note_kernel, after=False)
    for name in ("debug", "codegen.cpp", "codegen.triton"):
        if module := sys.modules.get(f"torch._inductor.{name}"):
            vars(module)[_PROVENANCE] = observed
    wrapper = sys.modules["torch._inductor.codegen.wrapper"].PythonWrapperCodegen
    wrapper.generate = _observed(wrapper.generate, _note_statements, after=True)
    compiled = compile_fx.CompiledFxGraph
    compiled.__init__ = _observed(compiled.__init__, _store, after=True)
    compiled.post_compile = _observed(compiled.post_compile, _mark, after=False)
    _hook_entry(compile_fx)
