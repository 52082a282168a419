"""Records a workload into a folder."""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable

import opscope
import torch
import workloads
from overhead import recorder, step_seconds

MODELS = {"reference": workloads.reference_model, "resnet18": workloads.resnet18_model}


def twice(forward: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    return lambda *inputs: (forward(*inputs) + forward(*inputs)) / 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--model", choices=MODELS, default="reference")
    parser.add_argument("--level", default="ops")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--slow", metavar="LAYER", help="it gets slower by a tenth of a step")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--twice", action="store_true", help="every layer does its work twice")
    arguments = parser.parse_args()

    model, batch = MODELS[arguments.model]()
    step = workloads.training_step(model, **batch)
    with recorder()():
        extra_seconds = step_seconds(step, arguments.steps // 5, warm_up=5) / 10

    def spin(*_: object) -> None:
        end = time.perf_counter() + extra_seconds
        while time.perf_counter() < end:
            pass

    if arguments.slow is not None:
        model.get_submodule(arguments.slow).register_forward_hook(spin)
    if arguments.twice:
        for layer in model.modules():
            if not list(layer.children()):
                layer.forward = twice(layer.forward)
    torch.set_num_threads(arguments.threads)
    with opscope.profile(arguments.folder, arguments.level):
        for _ in range(arguments.steps):
            step()


if __name__ == "__main__":
    main()
