"""What the checks run on: a GPU or, for a rehearsal, the CPU with the stand-in for CUPTI."""

import collections
import gzip
import json

import torch
from opscope import _gpu
from torch import nn


class NeedsHardware(Exception):
    pass


def _events(path):
    with gzip.open(path) as file:
        return json.load(file)["traceEvents"]


def kernels_in(path):
    """Calls by name, and the total microseconds."""
    events = _events(path)
    kernels = [event for event in events if event.get("cat") == "kernel"]
    return collections.Counter(it["name"] for it in kernels), sum(it["dur"] for it in kernels)


class Cuda:
    name, collectives, compiler = "cuda", "nccl", "inductor"
    width, rows = 2048, 4096

    def describe(self):
        return f"{torch.cuda.get_device_name()}, CUDA {torch.version.cuda}"

    def require_hardware(self):
        pass

    def place(self, model):
        return model.cuda()

    def synchronize(self):
        torch.cuda.synchronize()

    def read(self, x):
        return x.sum().item()

    def capture(self, work):
        """Returns what replays the graph."""
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            work()
        return lambda kept=work: graph.replay()

    def expected_kernels(self, work):
        with torch.profiler.profile() as profiler:
            work()
        profiler.export_chrome_trace("torch_profiler.json.gz")
        return kernels_in("torch_profiler.json.gz")


class StandIn(Cuda):
    """Each layer with weights launches one kernel, whose time is in proportion to their number."""

    name, collectives, compiler = "cpu", "gloo", "aot_eager"
    width, rows = 32, 64

    def __init__(self):
        import fake_gpu

        self.gpu = fake_gpu

    def describe(self):
        return "the stand-in for CUPTI, which proves nothing about a GPU"

    def require_hardware(self):
        raise NeedsHardware

    def place(self, model):
        _gpu.cuda_started()
        _gpu._has_started = False  # There is no CUDA allocator to track.
        kernel = self.gpu.Kernel
        for layer in model.modules():
            if type(layer) in (nn.Linear, nn.Conv2d):
                layer.register_forward_hook(
                    lambda it, _, x: kernel.apply(x, 99 * it.weight.numel())
                )
        return model

    def synchronize(self):
        self.gpu.fake.fake_synchronize()

    def read(self, x):
        return torch.ops.stand_in.item(x.detach()).sum().item()

    def capture(self, work):
        return self.gpu.capture(work)

    def expected_kernels(self, work):
        names = {self.gpu.ADD: "void add_kernel<float>(float*, int)", "gradient": "gradient"}
        for counter in ("kernel_ns", *(f"kernels {name}" for name in names)):
            self.gpu.setting(counter, 0)
        super().expected_kernels(work)
        counts = {shown: self.gpu.state(f"kernels {name}") for name, shown in names.items()}
        return +collections.Counter(counts), self.gpu.state("kernel_ns") / 1000
