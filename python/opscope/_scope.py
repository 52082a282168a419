"""Names for stretches of the program's own code."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any, TypeVar, cast

from opscope import _core

Function = TypeVar("Function", bound=Callable[..., Any])


def _is_compiling() -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and bool(torch.compiler.is_dynamo_compiling())


class scope(contextlib.ContextDecorator):
    """Names a stretch of code in reports. It costs next to nothing while nothing records.

        with opscope.scope("augment"):
            batch = augment(batch)

    It also decorates functions. A coroutine is timed until it finishes. A generator is timed each
    time that it runs, so its consumer's time is left out. Inside a torch.compile graph a scope
    records nothing and breaks nothing.
    """

    _is_asynchronous = False

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a scope's name must be a str, not {type(name).__name__}")
        self.name = name

    def __enter__(self) -> scope:
        if not _is_compiling():
            _core.begin_scope(self, self.name, self._is_asynchronous)
        return self

    def __exit__(self, *exception: object) -> None:
        if not _is_compiling():
            _core.end_scope(self)

    def __call__(self, function: Function) -> Function:
        if inspect.iscoroutinefunction(function):
            timed = _timed_coroutine(function, self.name)
        elif inspect.isasyncgenfunction(function):
            timed = _timed_async_generator(function, self.name)
        elif inspect.isgeneratorfunction(function):
            timed = _timed_generator(function, self.name)
        else:
            return super().__call__(function)
        return cast(Function, functools.update_wrapper(timed, function))


class _AsynchronousScope(scope):
    """Its thread does other work meanwhile. Each call needs one of its own."""

    _is_asynchronous = True


def _timed_coroutine(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    async def timed(*args: Any, **kwargs: Any) -> Any:
        with _AsynchronousScope(name):
            return await function(*args, **kwargs)

    return timed


def _timed_generator(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    def timed(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        generator = function(*args, **kwargs)
        resume, given = generator.send, None
        while True:
            try:
                with scope(name):
                    items = [resume(given)]  # So that the item is not kept while suspended.
            except StopIteration as stop:
                return stop.value
            try:
                resume, given = generator.send, (yield items.pop())
            except BaseException as error:
                resume, given = generator.throw, error

    return timed


def _timed_async_generator(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    async def timed(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        generator = function(*args, **kwargs)
        resume, given = generator.asend, None
        while True:
            try:
                with _AsynchronousScope(name):
                    items = [await resume(given)]
            except StopAsyncIteration:
                return
            try:
                resume, given = generator.asend, (yield items.pop())
            except BaseException as error:
                resume, given = generator.athrow, error

    return timed
