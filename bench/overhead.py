"""How much time each observer adds to a training step.

Every round times each observer once, in shuffled order, between its own bare steps. A fixed order
makes identical observers differ by a quarter.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import gc
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import opscope
import torch
from opscope import _adapter
from workloads import Step

Observer = Callable[[], contextlib.AbstractContextManager[Any]]


@functools.cache
def _floor_library() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(__file__).with_name("empty_callback.cpp"), f"{folder}/floor.so"
        command = [*_adapter.find_compiler(), str(source), *_adapter.compile_flags(), "-o", target]
        subprocess.run(command, check=True)
        return ctypes.CDLL(target)


@contextlib.contextmanager
def empty_callback(operators: bool = True, inputs: bool = False) -> Iterator[None]:
    handle = _floor_library().add_empty_callback(operators, inputs)
    yield
    _floor_library().remove_empty_callback(ctypes.c_uint64(handle))


def torch_profiler(**options: Any) -> Observer:
    return lambda: torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], **options
    )


def recorder(**options: Any) -> Observer:
    @contextlib.contextmanager
    def observe() -> Iterator[None]:
        with tempfile.TemporaryDirectory() as folder, opscope.profile(folder, **options):
            yield

    return observe


def step_seconds(step: Step, count: int, warm_up: int) -> float:
    """The mean of `count` steps, so that occasional costs count."""
    for _ in range(warm_up):
        step()
    start = time.perf_counter()
    for _ in range(count):
        step()
    return (time.perf_counter() - start) / count


def _release_memory() -> None:
    """Lets each observer start as in a new process, with nothing left from the one before.

    torch.profiler's events sit in a reference cycle, and would be freed in another observer's turn.
    Left with malloc, their pages would spare its next round the faults that a real session takes.
    """
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)


def added_shares(
    step: Step,
    observers: dict[str, Observer],
    rounds: int,
    steps: int,
    warm_up: int = 8,
    releases_memory: bool = True,
) -> tuple[float, dict[str, float]]:
    """The bare step's seconds, and the median share of that which each observer adds.

    Starting or stopping an observer slows the next five or six steps, even if it records nothing.
    """
    shuffler = random.Random(0)
    shares: dict[str, list[float]] = {name: [] for name in observers}
    bare_times = []
    bare_steps = max(1, steps // 3)  # Few, so that the machine has little time to drift.
    gc.collect()
    gc.freeze()  # Keeps the collections below short.
    for _ in range(rounds):
        for name in shuffler.sample(list(observers), len(observers)):
            before = step_seconds(step, bare_steps, min(1, warm_up))
            with observers[name]():
                observed = step_seconds(step, steps, warm_up)
            if (
                warm_up and releases_memory
            ):  # Without one, the bare steps would pay to get the pages back.
                _release_memory()
            elif warm_up:
                gc.collect()
            after = step_seconds(step, bare_steps, warm_up)
            bare_times.append((before + after) / 2)
            shares[name].append(observed / bare_times[-1] - 1)
    gc.unfreeze()
    medians = {name: statistics.median(values) for name, values in shares.items()}
    return statistics.median(bare_times), medians
