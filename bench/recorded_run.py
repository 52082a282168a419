"""Records the reference workload into a folder. A layer named after that gets slower by a tenth of
a step. Usage: recorded_run.py FOLDER [LAYER]"""

from __future__ import annotations

import sys
import time

import opscope
import workloads
from overhead import recorder, step_seconds


def main(folder: str, layer: str | None = None) -> None:
    model, batch = workloads.reference_model()
    step = workloads.training_step(model, **batch)
    with recorder()():
        extra_seconds = step_seconds(step, 20, warm_up=5) / 10

    def spin(*_: object) -> None:
        end = time.perf_counter() + extra_seconds
        while time.perf_counter() < end:
            pass

    if layer is not None:
        model.get_submodule(layer).register_forward_hook(spin)
    with opscope.profile(folder):
        for _ in range(100):
            step()


if __name__ == "__main__":
    main(*sys.argv[1:])
