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

_enable_fast_path = getattr(torch._ops.OpOverload, "_enable_pyobj_dispatch", None)
_disabled: weakref.WeakSet[Any] = weakref.WeakSet()


def observe(recording: bool) -> None:
    """Covers the operators that exist, and those defined until this is called with False."""
    enable, overload_type = _enable_fast_path, torch._ops.OpOverload
    if enable is None or recording == (overload_type._enable_pyobj_dispatch is not enable):
        return
    if not recording:
        overload_type._enable_pyobj_dispatch = enable
        while _disabled:
            with contextlib.suppress(RuntimeError):  # Its library has been destroyed since.
                enable(_disabled.pop(), True)
        return

    @functools.wraps(enable)
    def keep_disabled(overload: Any, enabled: bool = True) -> None:
        enable(overload, False)
        (_disabled.add if enabled else _disabled.discard)(overload)

    overload_type._enable_pyobj_dispatch = keep_disabled
    for definition in list(getattr(torch._library.custom_ops, "OPDEFS", {}).values()):
        if getattr(definition._opoverload, "_pyobj_dispatcher", None) is not None:
            keep_disabled(definition._opoverload)
