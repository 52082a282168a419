"""Recording changes nothing that the program can see."""

import copy
import ctypes
import io
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import opscope
import pytest
import torch
from support import OUTSIDE, mlp, modules, train
from torch import nn


def test_results_are_bit_identical(record, level):
    def trained():
        torch.manual_seed(1)
        model = nn.Sequential(mlp(), nn.Dropout(), nn.Linear(4, 4))
        train(model, 5)
        return [*model.parameters(), torch.rand(1)]

    with record(level=level):
        recorded = trained()
    assert all(torch.equal(a, b) for a, b in zip(recorded, trained(), strict=True))


def test_torch_still_initialises_a_thread_at_its_first_parallel_operator(record):
    """A forked child relies on that to rebuild torch's thread pool before others race for it."""
    openmp = ctypes.CDLL(torch._C.__file__)

    def threads_before_and_after():
        openmp.omp_set_num_threads(3)
        with record() as run:
            nn.Identity()(None)
            run.step()
        before = openmp.omp_get_max_threads()
        torch.arange(4)
        return before, openmp.omp_get_max_threads()

    with ThreadPoolExecutor() as pool:
        assert pool.submit(threads_before_and_after).result() == (3, 1)


def test_models_copy_save_trace_and_export_while_recording(record):
    model, x = mlp(), torch.ones(2, 4)
    before, environment = pickle.dumps(model[1]), dict(os.environ)
    with record():
        expected = model(x)
        saved = io.BytesIO()
        torch.save(model, saved)
        copies = [
            pickle.loads(pickle.dumps(model)),
            copy.deepcopy(model),
            torch.load(io.BytesIO(saved.getvalue()), weights_only=False),
            torch.fx.symbolic_trace(model),
            torch.export.export(model, (x,), strict=True).module(),
            torch.export.export(model, (x,), strict=False).module(),
        ]
        assert all(torch.equal(other(x), expected) for other in copies)
        assert pickle.dumps(model[1]) == before
    assert b"opscope" not in saved.getvalue()
    for name in ("PYTHONPATH", "OPSCOPE_RECORDING"):
        assert os.environ.get(name) == environment.get(name)


class Scoped(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = mlp()

    def forward(self, x):
        with opscope.scope("body"):
            return self.body(x)


@pytest.mark.parametrize("compiled_first", [True, False])
def test_fullgraph_compiles_once_whenever_recording_starts(record, level, compiled_first):
    torch._dynamo.reset()
    graphs = []
    model, x = Scoped(), torch.ones(2, 4)
    compiled = torch.compile(
        model, fullgraph=True, backend=lambda g, _: graphs.append(g) or g.forward
    )
    if compiled_first:
        compiled(x)
    with record(level=level) as run:
        train(compiled, 3)
    assert torch.equal(compiled(x), model(x))
    assert len(graphs) == 1
    root = modules(run)[""]
    assert (root["root"], root["calls"], root["compiled"]) == ("Scoped", 3, True)
    assert root["backward_ns"] > 0


def test_compiled_children_keep_their_own_paths(record):
    torch._dynamo.reset()
    model = nn.Sequential(torch.compile(Scoped(), backend="aot_eager"), Scoped())
    model[1].compile(backend="aot_eager")
    train(model, 1)
    with record() as run:
        train(model, 2)
    rows = modules(run)
    assert [path for path in rows if "." not in path] == ["", "0", "1", OUTSIDE]
    assert rows["0.body.1"]["calls"] == rows["1.body.1"]["calls"] == 2
    assert [(rows[p]["type"], rows[p]["calls"], rows[p]["compiled"]) for p in "01"] == [
        ("Scoped", 2, True)
    ] * 2


def test_a_compiled_training_step_still_ends_steps(record):
    torch._dynamo.reset()
    model = mlp()
    optimizer = torch.optim.Adam(model.parameters())

    @torch.compile(backend="eager")
    def step():
        model(torch.ones(2, 4)).sum().backward()
        optimizer.step()

    with record() as run:
        for _ in range(4):
            step()
    assert run.report().steps == 4
