"""Makes a module's other methods, such as `generate`, use its traced forward."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


class _Unregistered:
    """As the first base of a class, it keeps the others from being told of that class."""

    __slots__ = ()

    def __init_subclass__(cls) -> None:
        pass


def _has_hooks(module: Any) -> bool:
    every = torch.nn.modules.module
    return any(getattr(module, name) or getattr(every, f"_global{name}") for name in _HOOKS)


def calling_module(traced: Callable[..., Any], module: Any) -> Any:
    """An object that is `module` in all but this: to call it is to call `traced`.

    It has the module's own `__dict__`, and a subclass so that `super()` and `isinstance` work.
    """
    if isinstance(module, torch.jit.ScriptModule):
        return module
    cls = type(module)

    class TracedModule(_Unregistered, cls):  # type: ignore[misc, valid-type]
        _opscope_original = module  # The recorder reads this, in a class of this name.
        __class__ = property(lambda _: cls)

        def __new__(_cls, /, *args: Any, **kwargs: Any) -> Any:
            return cls(*args, **kwargs)

        # No `self`: the recorder finds a module's parent among the first arguments on the stack.
        def __call__(*args: Any, **kwargs: Any) -> Any:
            return traced(*args[1:], **kwargs)

        @functools.wraps(cls.forward)
        def forward(*args: Any, **kwargs: Any) -> Any:
            return (module.forward if _has_hooks(module) else traced)(*args[1:], **kwargs)

        def __reduce_ex__(self, protocol: Any) -> Any:
            return module.__reduce_ex__(protocol)

    caller = object.__new__(TracedModule)
    object.__setattr__(caller, "__dict__", vars(module))
    return caller
