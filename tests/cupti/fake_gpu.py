"""Drives the stand-in that OPSCOPE_CUPTI names, and has a model that launches kernels on it."""

import ctypes
import os
import threading

import torch
from torch import nn

MS = 1_000_000
ADD = "_Z10add_kernelIfEvPT_i"
fake = ctypes.CDLL(os.environ["OPSCOPE_CUPTI"])
fake.fake_get.restype = ctypes.c_int64
fake.fake_synchronize.restype = None


def setting(name, value):
    fake.fake_set(name.encode(), ctypes.c_int64(value))


def state(name):
    return fake.fake_get(name.encode())


def launch(name=ADD, ns=MS, by_driver=False):
    fake.fake_launch(name.encode(), ctypes.c_int64(int(ns)), by_driver)


def capture(work):
    """Returns what replays the graph."""
    fake.fake_begin_capture()
    work()
    graph = fake.fake_end_capture()
    return lambda: fake.fake_replay(graph)


library = torch.library.Library("stand_in", "DEF")
library.define("run(Tensor x, str name, int ns) -> Tensor")
library.define("item(Tensor x) -> Tensor")
library.impl("run", lambda x, name, ns: launch(name, ns) or x.clone(), "CPU")
library.impl("run", lambda x, name, ns: torch.empty_like(x), "Meta")
library.impl("item", lambda x: fake.fake_synchronize() or x.clone(), "CPU")


class Kernel(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, ns):
        ctx.ns = ns
        return torch.ops.stand_in.run(x, ADD, ns)

    @staticmethod
    def backward(ctx, grad):
        return torch.ops.stand_in.run(grad, "gradient", 2 * ctx.ns), None


class Layer(nn.Module):
    def __init__(self, ns, reads=False, then=lambda: None):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(1))
        self.ns, self.reads, self.then = int(ns), reads, then

    def forward(self, x):
        x = Kernel.apply(x * self.weight, self.ns)
        if self.reads:
            torch.ops.stand_in.item(x.detach())
        self.then()
        return x


def train(model, steps):
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    for _ in range(steps):
        loss = model(torch.ones(1)).sum()
        thread = threading.Thread(target=loss.backward)  # As autograd's device threads do.
        thread.start()
        thread.join()
        optimizer.step()


def column(table, key, value):
    return {row[key]: row[value] for row in table.rows}


def device_ns(run, **query):
    return sum(row["device_ns"] for row in run.report("ops", **query).rows)
