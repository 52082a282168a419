"""Traces a function or a module into a graph, and replays it. See docs/tracer.md.

Importing this does not import torch, and `Graph.parse` needs neither torch nor a compiler.
"""

from __future__ import annotations

import functools
import operator
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, overload

from opscope.tracing._graph import GraphError, Value
from opscope.tracing._nodes import Block, Node
from opscope.tracing._options import Fallback, Options, ReplayMismatch
from opscope.tracing.graph import Graph

if TYPE_CHECKING:
    from opscope.tracing._traced import Traced

__all__ = ["Block", "Fallback", "Graph", "GraphError", "Node", "ReplayMismatch", "Value", "trace"]


@overload
def trace(function_or_module: Callable[..., Any], *args: Any, **options: Any) -> Traced: ...
@overload
def trace(**options: Any) -> Callable[[Callable[..., Any]], Traced]: ...


def trace(  # type: ignore[misc]
    function_or_module: Callable[..., Any] | None = None,
    enabled: bool = True,
    optimize: bool = True,
    time: bool = False,
    nderivs: int = 1,
    profile_runs: int = 3,
    dump: str | os.PathLike[str] | None = None,
    *,
    check: bool = False,
    cache_size: int | None = None,
) -> Any:
    """Wraps a function or a module, so that calls replay its operators without Python.

        fast = opscope.trace(model)
        fast(x)                    # Runs eagerly, and is traced.
        fast(x)                    # Replayed.
        print(fast.graph_for(x), fast.replays, fast.fallbacks)

    It also works as a decorator, with or without options.

    Args:
        enabled: False calls straight through.
        optimize: Also removes common subexpressions, folds constants and fuses elementwise chains.
        time: Prints the time of tracing, of each pass and of each run.
        nderivs: 1 traces backward too, and 0 is for inference. With more, the calls that need
            gradients run eagerly.
        profile_runs: How many replays record their tensors' types before fusion.
        dump: A folder for the graph at the start, after each pass and at the end.
        check: Runs each replayed call eagerly too, and raises ReplayMismatch if they or their
            gradients differ.
        cache_size: How many traces are kept. With None, as many as fit in 256 MiB.
    """
    if not isinstance(enabled, int):
        raise TypeError("opscope.trace() takes no example inputs: the first call is the example")
    counts = {
        "nderivs": (nderivs, 0),
        "profile_runs": (profile_runs, 0),
        "cache_size": (1 if cache_size is None else cache_size, 1),
    }
    for name, (count, least) in counts.items():
        if not least <= operator.index(count) < 2**31:
            raise ValueError(f"{name} must be {least} or more, and below 2**31, not {count}")
    folder = b"" if dump is None else os.fsencode(os.path.abspath(dump))
    options = Options(
        bool(enabled),
        bool(optimize),
        bool(time),
        nderivs,
        profile_runs,
        folder,
        bool(check),
        cache_size,
    )
    from opscope.tracing._traced import wrap

    if function_or_module is None:
        return functools.partial(wrap, options=options)
    return wrap(function_or_module, options)
