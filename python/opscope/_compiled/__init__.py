"""Learns, while torch.compile works, which modules each part of a graph came from.

Programs warm up before they record, so these hooks are installed when opscope is imported. They
only read. Each uses private names of torch's, so each may fail alone.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import ModuleType

from opscope import _imports
from opscope._compiled import _dynamo, _fx, _inductor

#: For recordings to show.
failures: list[str] = []


def _try_hook(hook: Callable[[ModuleType], None], module: ModuleType) -> None:
    try:
        hook(module)
    except Exception as error:
        failures.append(f"Modules in compiled graphs are not recorded with this torch: {error!r}.")


def _watch_compiler(_: ModuleType) -> None:
    for name, hook in {
        "torch._dynamo": _dynamo.install,
        "torch._dynamo.backends.debugging": _fx.install,
        "torch._inductor.compile_fx": _inductor.install,
    }.items():
        _imports.when_imported(name, functools.partial(_try_hook, hook))


def install() -> None:
    _imports.when_imported("torch", functools.partial(_try_hook, _watch_compiler))
