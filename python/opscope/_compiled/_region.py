"""What is known of one graph of Dynamo's, which each backend adds its call sites to."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import sys
import traceback
import types
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from opscope import _core
from opscope._compiled._layers import LayerFinder, module_stack

_MARKER = "_opscope_call_site"
_FRAME = re.compile(r'^ *File "(.*)", line (\d+), in ', re.MULTILINE)


class CallSite(NamedTuple):
    """As `_core.site_marker` takes it."""

    sources: str
    kernel: str
    operators: str
    shares: Sequence[tuple[int, int]]  # Layers and their weights.


def users_line(frames: Iterable[tuple[str, object]]) -> str:
    """The first that is not torch's or opscope's, or else an empty text."""
    packages = [sys.modules[name].__path__[0] + os.sep for name in ("torch", "opscope")]
    skipped = (*packages, contextlib.__file__)
    return next((f"{file}:{line}" for file, line in frames if not file.startswith(skipped)), "")


def calling_line() -> str:
    """The user's line that has led to this compilation."""
    frames = traceback.walk_stack(sys._getframe())
    return users_line((frame.f_code.co_filename, line) for frame, line in frames)


@functools.lru_cache(maxsize=1024)
def _line_in(stack_trace: str) -> str:
    return users_line(reversed(_FRAME.findall(stack_trace)))


def _marked_code(code: types.CodeType, lines: list[str], marks: Mapping[int, int]) -> object:
    """Every statement stays on its line, for tracebacks."""
    first = code.co_firstlineno - 1
    last = max(line or 0 for *_, line in code.co_lines())
    text = ["\n"] * first
    if lines[first].startswith(" "):
        text[-1] = "if True:\n"
    for number in range(first, last):
        statement = lines[number].lstrip()
        indent = lines[number].removesuffix(statement)
        site = 0 if statement.startswith("return") else marks.get(number)
        text.append(lines[number] if site is None else f"{indent}{_MARKER}({site}); {statement}")
    compiled = compile("".join(text), code.co_filename, "exec", dont_inherit=True)
    (marked,) = (it for it in compiled.co_consts if isinstance(it, types.CodeType))
    return marked


class Region:
    def __init__(self, finder: LayerFinder, resumes: str, ends_with: str) -> None:
        self.native = _core.CompiledRegion(finder.roots, finder.layers, resumes, ends_with)
        self.has_forward = False  # Or has been told why not.
        self._layers = finder.numbers
        self._calling_line = calling_line()

    def source_of(self, node: Any) -> str:
        """A model that is made of torch's own modules has no line but the one that calls it."""
        return _line_in(node.stack_trace or "") or self._calling_line

    def layer_of(self, node: Any) -> int:
        return self._layers.get(tuple(module_stack(node)), 0)

    def mark(
        self,
        functions: Sequence[types.FunctionType],
        source: str,
        sites: Mapping[int, CallSite],
    ) -> None:
        """`sites` are by the line of the functions' `source` on which they begin, from zero."""
        marks = {line: number for number, line in enumerate(sites, 1)}
        lines = [f"{line}\n" for line in source.split("\n")]
        codes = [_marked_code(function.__code__, lines, marks) for function in functions]
        functions[0].__globals__[_MARKER] = _core.site_marker(list(sites.values()))
        for function, code in zip(functions, codes, strict=True):
            self.native.add_function(function, code)
        self.has_forward = True

    def give_up(self, reason: str, is_backward: bool = False) -> None:
        part = "The backward of a compiled graph" if is_backward else "A compiled graph"
        self.native.add_obstacle(f"{part} is one row, without its modules: {reason}", is_backward)
        self.has_forward = True

    @contextlib.contextmanager
    def giving_up_on_error(self, is_backward: bool = False) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.give_up(f"opscope cannot follow this torch ({error!r}).", is_backward)


#: By TracingContext, which torch enters again when it compiles the backward.
regions: weakref.WeakKeyDictionary[Any, Region] = weakref.WeakKeyDictionary()


def current_region() -> Region | None:
    context = sys.modules["torch"]._guards.TracingContext.try_get()
    return None if context is None else regions.get(context)
