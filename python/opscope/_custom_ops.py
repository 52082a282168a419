"""Keeps `torch.library.custom_op` operators visible while recording.

From torch 2.14 they have a fast path that goes round the C++ dispatcher, and so round every
profiler. It is switched off for as long as anything records.
"""

from __future__ import annotations

import contextlib
import functools
import weakref
from typing import Any

import torch

_switch = getattr(torch._ops.OpOverload, "_enable_pyobj_dispatch", None)
_held_back: weakref.WeakSet[Any] = weakref.WeakSet()


def observe(recording: bool) -> None:
    """Covers the operators that exist, and those defined until this is called with False."""
    switch, overload_type = _switch, torch._ops.OpOverload
    if switch is None or recording == (overload_type._enable_pyobj_dispatch is not switch):
        return
    if not recording:
        overload_type._enable_pyobj_dispatch = switch
        while _held_back:
            with contextlib.suppress(RuntimeError):  # Its library has been destroyed since.
                switch(_held_back.pop(), True)
        return

    @functools.wraps(switch)
    def hold_back(overload: Any, enabled: bool = True) -> None:
        switch(overload, False)
        (_held_back.add if enabled else _held_back.discard)(overload)

    overload_type._enable_pyobj_dispatch = hold_back
    for definition in list(getattr(torch._library.custom_ops, "OPDEFS", {}).values()):
        if getattr(definition._opoverload, "_pyobj_dispatcher", None) is not None:
            hold_back(definition._opoverload)
