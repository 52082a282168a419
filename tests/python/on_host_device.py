"""What is recorded on a PrivateUse1 device must be what is recorded on the CPU.
test_device_threads.py runs these."""

import os
import threading
import types

import pytest
import torch
from support import Delay, Slow, modules
from torch import nn
from torch.utils.checkpoint import checkpoint

torch.ops.load_library(os.environ["HOST_DEVICE"])
torch.utils.rename_privateuse1_backend("host")
backend = types.ModuleType("host")
backend.is_available = backend.is_initialized = lambda: True
backend.current_device, backend.device_count = lambda: 0, lambda: 1
backend.get_amp_supported_dtype = lambda: [torch.bfloat16, torch.float16]
torch._register_device_module("host", backend)


class Net(nn.Module):
    def __init__(self, reentrant):
        super().__init__()
        self.blocks = nn.ModuleList(nn.Sequential(nn.Linear(4, 4), nn.Tanh()) for _ in range(3))
        self.reentrant = reentrant

    def forward(self, x):
        for block in self.blocks:
            if self.reentrant is None:
                x = block(x)
            else:
                x = checkpoint(block, x, use_reentrant=self.reentrant, preserve_rng_state=False)
        return x


def test_backward_has_a_thread_of_its_own():
    threads = []
    x = torch.ones(1, device="host", requires_grad=True)
    x.register_hook(lambda _: threads.append(threading.get_ident()))
    x.sin().sum().backward()
    assert len(threads) == 1 and threads != [threading.get_ident()]


@pytest.mark.parametrize("optimizes", [False, True])
@pytest.mark.parametrize("reentrant", [None, False, True])
def test_steps_and_calls_are_those_of_the_cpu(record, level, reentrant, optimizes):
    def recorded(device):
        model = Net(reentrant).to(device)
        optimizer = torch.optim.SGD(model.parameters(), lr=0, foreach=False) if optimizes else None
        with record(level=level) as run:
            for _ in range(10):
                model(torch.ones(2, 4, device=device, requires_grad=True)).sum().backward()
                if optimizer:
                    optimizer.step()
        assert run.report().lost == {}
        steps = [(row["step"], row["kind"]) for row in run.report("steps").rows]
        return steps, {
            path: (row["calls"], row["backward_ns"] > 0, row["recompute_ns"] > 0)
            for path, row in modules(run).items()
        }

    steps, found = recorded("host")
    assert (steps, found) == recorded("cpu")
    assert found[""][0] == 10 and len(steps) in (10, 11)


def test_backward_time_goes_to_the_module_that_made_the_node(record, timed, level):
    delay = Delay()
    model = nn.Sequential(Slow(), Slow(backward=delay)).to("host")
    with record(level=level) as run, timed(delay) as timer:
        model(torch.ones(4, device="host")).sum().backward()
    rows = modules(run)
    assert rows["1"]["backward_ns"] == timer.holding(delay)
    assert rows["0"]["backward_ns"] == timer.holding()
