"""Finds the call sites in the Python that Inductor generates to run its kernels."""

from __future__ import annotations

import collections
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from opscope._compiled._origins import InputGraph, Shares, is_view, operator_name

#: A generated kernel's name and operators, which an extern call has not, and the site's shares.
Site = tuple[str, list[str], Shares]

_UNKNOWN_SIZE = 1024  # For one that depends on data.
_CALLED = re.compile(r"([\w.\[\]]+)\(")
_ALLOCATION = re.compile(r"\w+ = (empty_|alloc_from_pool)")
_BOOKKEEPING = re.compile(
    r"assert_|empty_|alloc_from_pool|reinterpret_tensor|get_raw_stream|copy_\w*misaligned"
    r"|torch\.\w+\.set_device|self\.partitions|math\.|(min|max|int|float|slice)$"
)
_NO_SIMPLE_STATEMENT = re.compile(r"(#|return\b|raise\b|assert\b|if\b|.*:$)")


def _does_work(statement: str) -> bool:
    return not _NO_SIMPLE_STATEMENT.match(statement) and not all(
        map(_BOOKKEEPING.match, _CALLED.findall(statement))
    )


def _iterations(loop: Any, shape_env: Any) -> int:
    """For the sizes that it is compiled with. Asking torch for them could add a guard."""
    name = "backed_var_to_val" if hasattr(shape_env, "backed_var_to_val") else "var_to_val"
    count: Any = math.prod(size for ranges in loop.get_ranges() for size in ranges)
    symbols = getattr(count, "free_symbols", ())
    values = {symbol: getattr(shape_env, name).get(symbol, _UNKNOWN_SIZE) for symbol in symbols}
    return int(count.xreplace(values) if values else count)


def describe_kernel(name: str, schedule: Sequence[Any], graph: InputGraph, shape_env: Any) -> Site:
    """Each operator weighs as much as its loop has iterations. Beside a template, which is a matrix
    product or attention, the operators that were fused into it weigh nothing."""
    loops = [loop for it in schedule if hasattr(it, "get_nodes") for loop in it.get_nodes()]
    has_template = any(loop.is_template() for loop in loops)
    weights = []
    for loop in loops:
        origins = sorted(loop.node.get_origins()) if loop.node is not None else []
        nodes = [node for node in origins if not is_view(node)] or origins[-1:]
        weight = int(loop.is_template()) if has_template else _iterations(loop, shape_env)
        weights += [(node, weight) for node in nodes]
    operators = (operator_name(it.meta.get("original_aten") or it.target) for it, _ in weights)
    return name, list(dict.fromkeys(operators)), graph.shares_of(weights)


def find_statements(
    entries: Sequence[Any], kernels: Sequence[Site], graph: InputGraph
) -> Iterator[tuple[str, Site]]:
    """Those that do work, among the entries of a wrapper's buffer, which calls `kernels` in order.

    An entry without text names the node that the next extern call is for.
    """
    calls: dict[str, collections.deque[Site]] = collections.defaultdict(collections.deque)
    for site in kernels:
        calls[site[0]].append(site)
    node = None
    for entry in entries:
        if hasattr(entry, "context"):
            node = entry.context
            continue
        statement = ((entry() if callable(entry) else entry) or "").strip().partition("\n")[0]
        if waiting := calls.get(re.split(r"[.(]", statement, maxsplit=1)[0]):
            yield statement, waiting.popleft()
        elif _does_work(statement):
            yield statement, ("", [], graph.shares_of([(node, 1)] if node else []))


def find_lines(source: str, statements: Sequence[tuple[str, Site]]) -> dict[int, Site]:
    """The sites by the lines on which they begin, which is with the allocation of their outputs."""
    lines = [line.strip() for line in source.split("\n")]
    sites = {}
    after = 0
    for statement, site in statements:
        first = number = lines.index(statement, after)
        for earlier in range(number - 1, after - 1, -1):
            if lines[earlier].endswith(":") and not lines[earlier].startswith("#"):
                break
            if _ALLOCATION.match(lines[earlier]):
                first = earlier
        sites[first] = site
        after = number + 1
    return sites
