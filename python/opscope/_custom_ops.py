"""Keeps `torch.library.custom_op` operators visible while recording.

From torch 2.14 they have a fast path that goes round the C++ dispatcher, and so round every
profiler. It is switched off for as long as anything records.
"""

from __future__ import annotations

import functools
import weakref
from typing import Any

import torch

_enable_fast_path = getattr(torch._ops.OpOverload, "_enable_pyobj_dispatch", None)
# The attributes that switching it off has replaced. Freeing them would leave holes all over the
# heap, which slows the program's own Python by up to 4%.
_replaced: weakref.WeakKeyDictionary[Any, dict[str, Any]] = weakref.WeakKeyDictionary()


def observe(recording: bool) -> None:
    """Covers the operators that exist, and those defined until this is called with False."""
    enable, overload_type = _enable_fast_path, torch._ops.OpOverload
    if enable is None or recording == (overload_type._enable_pyobj_dispatch is not enable):
        return
    if not recording:
        overload_type._enable_pyobj_dispatch = enable
        while _replaced:
            overload, attributes = _replaced.popitem()
            vars(overload).update(attributes)
        return

    @functools.wraps(enable)
    def keep_disabled(overload: Any, enabled: bool = True) -> None:
        enable(overload, enabled)
        wanted = vars(overload).copy()
        enable(overload, False)
        _replaced[overload] = {k: v for k, v in wanted.items() if vars(overload).get(k) is not v}

    overload_type._enable_pyobj_dispatch = keep_disabled
    for definition in list(getattr(torch._library.custom_ops, "OPDEFS", {}).values()):
        if getattr(definition._opoverload, "_pyobj_dispatcher", None) is not None:
            keep_disabled(definition._opoverload)
