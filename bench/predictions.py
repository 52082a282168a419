"""Compares the saving that a finding predicts with that of its fix, which is measured without
opscope. Usage: predictions.py [CASE...]

A round runs a case three times, each in a fresh fork: as it is, recorded at the default level, and
fixed. The figures are medians over the rounds.
"""

from __future__ import annotations

import contextlib
import inspect
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import prediction_cases as cases
import targets
import torch

LEAST_SECONDS = 0.5


class Case(NamedTuple):
    program: Callable[..., Any]
    kind: str
    warmup_steps: int = 8
    steps: int = 20  # It runs a multiple of these.
    rounds: int = 5


CASES = [
    Case(cases.workers, "data"),
    Case(cases.persistent_workers, "data"),
    Case(cases.optimizer_of_small_tensors, "optimizer"),
    Case(cases.optimizer_of_large_tensors, "optimizer"),
    Case(cases.anomaly_mode, "anomaly_mode"),
    Case(cases.unused_gradients, "unused_gradients"),
    Case(cases.double_precision, "double_precision"),
    Case(cases.tiny_operators_in_inference, "tiny_operators"),
    Case(cases.tiny_operators_in_training, "tiny_operators"),
    Case(cases.attention_written_out, "attention"),
    Case(cases.attention_on_the_math_backend, "attention"),
    Case(cases.casts, "copies"),
    Case(cases.changes_of_layout, "copies"),
    Case(cases.growing_tensor, "growing_tensor"),
    Case(cases.recompiles, "compile", warmup_steps=3, rounds=3),
    Case(cases.garbage_collection, "gc", warmup_steps=3, steps=10, rounds=3),
    Case(cases.trainer, "optimizer", warmup_steps=3, steps=10, rounds=3),
    Case(cases.image_model, "data", warmup_steps=3, steps=10, rounds=3),
    Case(cases.generate, "tiny_operators", warmup_steps=150, steps=200, rounds=3),
]


def step_ms(case: Case, fixed: bool) -> float:
    ends: list[float] = []

    def is_done() -> bool:
        ends.append(time.perf_counter())
        timed = ends[case.warmup_steps - 1 :]
        return len(timed) % case.steps == 1 and timed[-1] - timed[0] >= LEAST_SECONDS

    torch.manual_seed(0)
    with open(os.devnull, "w") as nothing, contextlib.redirect_stdout(nothing):
        if "after_step" in inspect.signature(case.program).parameters:
            case.program(fixed, is_done)
        else:
            next(True for _ in case.program(fixed) if is_done())
    return (ends[-1] - ends[case.warmup_steps - 1]) / (len(ends) - case.warmup_steps) * 1e3


def findings(case: Case) -> list[dict[str, Any]]:
    import opscope

    with tempfile.TemporaryDirectory() as folder:
        with opscope.profile(folder) as run:
            step_ms(case, False)
        return run.report().rows


def in_fork(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def check(case: Case) -> None:
    before, predicted, measured, firsts = [], [], [], 0
    for _ in range(case.rounds):
        before.append(in_fork(step_ms, case, False))
        rows = in_fork(findings, case)
        measured.append(before[-1] - in_fork(step_ms, case, True))
        savings = [row["saving_ns"] or 0 for row in rows if row["kind"] == case.kind]
        predicted.append(max(savings, default=0) / 1e6)
        firsts += rows[0]["kind"] == case.kind
    step, said, saved = map(statistics.median, (before, predicted, measured))
    name = case.program.__name__
    print(f"{name}: a step of {step:.3g} ms, predicted {said:.3g} ms, measured {saved:.3g} ms")
    targets.show(f"{name}, predicted / measured", said / saved, "x", most=1.5, least=0.67)
    targets.show(f"{name}, rounds with it first", firsts, "", least=case.rounds)


def main() -> int:
    by_name = {case.program.__name__: case for case in CASES}
    if not set(sys.argv[1:]) <= set(by_name):
        sys.exit(f"{__doc__}\nThe cases are {', '.join(by_name)}.")
    torch.set_num_threads(1)
    torch.optim.SGD([torch.ones(1)])  # It imports much, which each fork would otherwise do again.
    for name in sys.argv[1:] or by_name:
        check(by_name[name])
    return targets.verdict()


if __name__ == "__main__":
    sys.exit(main())
