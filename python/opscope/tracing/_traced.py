"""What opscope.trace returns."""

from __future__ import annotations

import copy
import functools
import inspect
import sys
import types
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from opscope._adapter import BuildError
from opscope.tracing import _native
from opscope.tracing._graph import GraphError
from opscope.tracing._methods import calling_module
from opscope.tracing._options import Fallback, Options
from opscope.tracing.graph import Export, Graph


class _LazyFunction:
    """Holds the native function, which is built at the first call."""

    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        self.function, self.options = function, options
        self.name = getattr(function, "__name__", None) or type(function).__name__
        self.call: Callable[..., Any] = self._first_call if options.enabled else function
        self.native: _native.Function | None = None
        self.build_error: Fallback | None = None
        self.caller: Any = None  # The `self` of a module's other methods.

    def load(self) -> _native.Function:
        if self.native is None:
            made = _native.load().Function(self.function, self.name, self.options)
            self.call = self.native = self.native or made  # Another thread may have been first.
        return self.native

    def _first_call(self, /, *args: Any, **kwargs: Any) -> Any:
        call: Callable[..., Any] = self.function
        try:
            call = self.load()
        except BuildError as error:
            if self.build_error is None:
                self.build_error = Fallback(str(error), "", 0)
                warnings.warn(f"opscope.trace runs {self.name} eagerly: {error}", stacklevel=3)
            self.build_error.calls += 1
        return call(*args, **kwargs)


class Traced:
    """A traced function or module. Call it as you would the original."""

    _opscope_function: _LazyFunction

    # No `self`: the recorder finds a module's parent among the first arguments on the stack.
    def __call__(*args: Any, **kwargs: Any) -> Any:
        lazy = args[0]._opscope_function
        return (lazy.function if is_dynamo_compiling() else lazy.call)(*args[1:], **kwargs)

    @property
    def replays(self) -> int:
        """How many calls were replayed."""
        native = self._opscope_function.native
        return native.statistics()[0] if native else 0

    @property
    def fallbacks(self) -> list[Fallback]:
        """Each reason for which calls ran eagerly, with its line and the count of those calls."""
        lazy = self._opscope_function
        if lazy.native is None:
            return [lazy.build_error] if lazy.build_error else []
        return [Fallback(*row) for row in lazy.native.statistics()[1]]

    @property
    def cached_traces(self) -> int:
        """How many traces are kept."""
        native = self._opscope_function.native
        return native.statistics()[2] if native else 0

    def clear_traces(self) -> None:
        """Forgets every trace. Call it after changing something that tracing cannot see."""
        if self._opscope_function.native:
            self._opscope_function.native.clear_traces()

    def graph_for(self, /, *args: Any, **kwargs: Any) -> Graph:
        """The graph that a call with these arguments replays.

        If there has been no such call, this makes one. Raises GraphError if it runs eagerly.
        """
        lazy = self._opscope_function
        if not lazy.options.enabled:
            raise GraphError(f"{lazy.name} has no graph, as it is traced with enabled=False")
        shown, forward, captured, constants = lazy.load().graphs_for(args, kwargs)
        options = lazy.options
        return Graph(shown, Export(forward, captured, constants, options.time, options.dump))


class TracedFunction(Traced):
    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        functools.update_wrapper(self, function, updated=())
        self._opscope_function = _LazyFunction(function, options)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else _BoundMethod(self, instance)

    def __repr__(self) -> str:
        return f"<traced {self._opscope_function.name}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        # A decorated function is found by its name, as any function is.
        found: Any = sys.modules.get(self.__module__)
        name: str = getattr(self, "__qualname__", "")
        for part in name.split("."):
            found = getattr(found, part, None)
        return (
            name
            if found is self
            else (wrap, (self._opscope_function.function, self._opscope_function.options))
        )


class _BoundMethod(functools.partial[Any]):
    """The instances of a class share the traces' cache and counters."""

    def graph_for(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__getattr__("graph_for")(*self.args, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name == "__wrapped__":
            return functools.partial(self.func._opscope_function.function, *self.args)  # type: ignore[attr-defined]
        return getattr(self.func, name)


class TracedModule(Traced, torch.nn.Module):  # type: ignore[misc]
    """Shares the original's attributes, so parameters, modes and state_dict keys are the same."""

    __slots__ = ("_opscope_function", "_opscope_original")  # The recorder reads the second.

    def __init__(self, module: Any, options: Options) -> None:
        object.__setattr__(self, "__dict__", vars(module))
        object.__setattr__(self, "_opscope_function", _LazyFunction(module, options))
        object.__setattr__(self, "_opscope_original", module)

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        return self(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        lazy = self._opscope_function
        found = getattr(lazy.function, name)
        if not (
            lazy.options.enabled and inspect.ismethod(found) and found.__self__ is lazy.function
        ):
            return found
        lazy.caller = (
            lazy.caller if lazy.caller is not None else calling_module(self, lazy.function)
        )
        return types.MethodType(found.__func__, lazy.caller)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._opscope_function.function, name, value)

    def __getitem__(self, key: Any) -> Any:
        return self._opscope_function.function[key]  # type: ignore[index]

    def __repr__(self) -> str:
        return f"Traced{self._opscope_function.function!r}"

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return wrap, (self._opscope_function.function, self._opscope_function.options)

    def __deepcopy__(self, memo: dict[int, Any]) -> Traced:
        return wrap(
            copy.deepcopy(self._opscope_function.function, memo), self._opscope_function.options
        )


def _delegate(name: str) -> Callable[..., Any]:
    @functools.wraps(getattr(torch.nn.Module, name))
    def method(self: TracedModule, /, *args: Any, **kwargs: Any) -> Any:
        module = self._opscope_function.function
        result = getattr(module, name)(*args, **kwargs)
        return self if result is module else result

    return method


# The methods that a module's class may override.
for _name in (
    "train",
    "eval",
    "to",
    "_apply",
    "state_dict",
    "load_state_dict",
    "_load_from_state_dict",
):
    setattr(TracedModule, _name, _delegate(_name))


def wrap(function: Any, options: Options) -> Traced:
    if isinstance(function, Traced):
        function = function._opscope_function.function
    if isinstance(function, torch.nn.Module):
        return TracedModule(function, options)
    if not callable(function) or isinstance(function, type):
        raise TypeError(f"opscope.trace() takes a function or a module, not {function!r}")
    return TracedFunction(function, options)
