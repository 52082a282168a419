import threading
from collections import OrderedDict

import pytest
import torch
from support import OUTSIDE, Delay, DelayInBackward, Slow, mlp, modules, train
from torch import nn
from torch.utils.checkpoint import checkpoint


def chain(**children):
    return nn.Sequential(OrderedDict(children))


def test_planted_delays_show_in_their_rows_and_no_sibling(record, timed, level):
    forward, backward = Delay(), Delay()
    model = chain(
        a=Slow(), block=chain(b=Slow(forward=forward), c=Slow(backward=backward)), d=Slow()
    )
    with timed(forward, backward) as timer, record(level=level) as run:
        train(model, 4)
    rows = modules(run)
    assert list(rows) == ["", "a", "block", "block.b", "block.c", "d", OUTSIDE]
    for path in ("", "block", "block.b"):
        assert rows[path]["forward_ns"] == timer.holding(forward)
    for path in ("", "block", "block.c"):
        assert rows[path]["backward_ns"] == timer.holding(backward)
    quiet = [("a", "total"), ("d", "total"), ("block.b", "backward"), ("block.c", "forward")]
    for path, key in quiet:
        assert 0 < rows[path][f"{key}_ns"] == timer.holding(), path
    assert {rows[path]["calls"] for path in rows if path != OUTSIDE} == {4}


@pytest.mark.parametrize("kind", ["tensor", "module"])
def test_backward_hooks_are_charged_to_their_module(record, timed, level, kind):
    delay = Delay()
    model = chain(a=Slow(), b=Slow(), c=Slow())

    def hook_output(module, inputs, output):
        output.register_hook(delay)

    if kind == "tensor":
        model.b.register_forward_hook(hook_output)
    else:
        model.b.register_full_backward_hook(delay)
    with timed(delay) as timer, record(level=level) as run:
        train(model, 4)
    assert modules(run)["b"]["backward_ns"] == timer.holding(delay)


def test_rows_add_up_to_the_recorded_time(record, level):
    outside = Delay()
    model, other = mlp(), mlp()
    with record(level=level) as run:
        train(model, 3, outside)
        nn.MSELoss()(other(torch.ones(4)), torch.ones(4)).backward()
    table = run.report("modules")
    tops = [row for row in table.rows if row["path"] in ("", OUTSIDE)]
    assert [row["root"] for row in tops] == ["Sequential", "Sequential#2", "MSELoss", ""]
    assert sum(row["forward_ns"] + row["backward_ns"] for row in tops) == table.wall_ns
    assert sum(row["self_ns"] for row in table.rows) == table.wall_ns
    assert sum(row["share"] for row in tops) == pytest.approx(1)
    assert tops[-1]["forward_ns"] > outside.ns


def test_a_shared_module_has_one_row_and_each_caller_its_own_part(record, timed, level):
    delay = Delay()
    shared = Slow(backward=delay)
    model = chain(a=chain(x=shared), b=chain(y=shared))
    with timed(delay) as timer, record(level=level) as run:
        train(model, 3)
    rows = modules(run)
    assert set(rows) - {OUTSIDE} == {name for name, _ in model.named_modules()}
    assert (rows["a.x"]["calls"], rows["a.x"]["shared"]) == (6, True)
    assert rows["a.x"]["backward_ns"] == timer.holding(delay)
    assert rows[""]["backward_ns"] == timer.holding(delay)
    assert rows["a"]["backward_ns"] + rows["b"]["backward_ns"] == timer.holding(delay)
    assert min(rows["a"]["backward_ns"], rows["b"]["backward_ns"]) > 0.999 * 3 * 50e6


@pytest.mark.parametrize("reentrant", [True, False])
def test_checkpointing_counts_recomputation_as_backward(record, timed, level, reentrant):
    forward, backward = Delay(), Delay()

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.first = Slow()
            self.block = chain(a=Slow(forward=forward), b=Slow(backward=backward), c=Slow())

        def forward(self, x):
            return checkpoint(self.block, self.first(x), use_reentrant=reentrant)

    train(Net(), 1)  # The first recomputation to stop early pays for C++'s first exception.
    with timed(forward, backward) as timer, record(level=level) as run:
        train(Net(), 3)
    rows = modules(run)
    assert rows["block.a"]["calls"] == 3
    assert rows["block.a"]["forward_ns"] + rows["block.a"]["recompute_ns"] == timer.holding(forward)
    assert rows["block.a"]["backward_ns"] >= rows["block.a"]["recompute_ns"] > 0.999 * 3 * 50e6
    assert rows["block.b"]["backward_ns"] == timer.holding(backward)
    assert rows["block.c"]["backward_ns"] == timer.holding()


def test_a_forward_that_throws_closes_its_spans(record):
    after = Delay()
    model = chain(ok=nn.Linear(4, 4), bad=nn.Linear(5, 5), never=nn.ReLU())
    with record() as run:
        with pytest.raises(RuntimeError):
            model(torch.ones(4))
        after()
    rows = modules(run)
    assert [(path, row["calls"]) for path, row in rows.items()][:3] == [
        ("", 1),
        ("ok", 1),
        ("bad", 1),
    ]
    assert rows[OUTSIDE]["forward_ns"] > after.ns
    assert run.report("modules").lost == {}


def test_backward_on_another_thread_finds_its_forward(record, timed, level):
    delay = Delay(0.1)
    model = chain(a=Slow(), b=Slow(backward=delay))
    losses = []
    with timed(delay) as timer, record(level=level) as run:
        for work in (
            lambda: losses.append(model(torch.ones(4)).sum()),
            lambda: losses[0].backward(),
        ):
            thread = threading.Thread(target=work)
            thread.start()
            thread.join()
    assert modules(run)["b"]["backward_ns"] == timer.holding(delay)


def test_modules_made_on_the_fly_share_one_row_under_their_caller(record):
    class Net(nn.Module):
        def forward(self, x):
            return nn.Tanh()(nn.ReLU()(x))

    model = Net()
    with record() as run:
        for _ in range(50):
            model(torch.ones(1))
    assert {path: row["calls"] for path, row in modules(run).items()} == {
        "": 50,
        "<ReLU>": 50,
        "<Tanh>": 50,
        OUTSIDE: 0,
    }


def test_names_come_from_the_owner_however_it_is_entered(record):
    model = chain(a=nn.ReLU(), b=nn.ReLU())
    with record() as run:
        model.forward(torch.ones(1))
        model.a.__call__(torch.ones(1))
        model.add_module("late", nn.Tanh())
        model(torch.ones(1))
    assert {path: row["calls"] for path, row in modules(run).items()} == {
        "": 1,
        "a": 3,
        "b": 2,
        "late": 1,
        OUTSIDE: 0,
    }


def test_fold_merges_numbered_siblings_and_samples_divide(record):
    model = nn.Sequential(*(chain(fc=nn.Linear(4, 4)) for _ in range(3)), nn.ReLU())
    with record() as run:
        train(model, 2, lambda: run.step(samples=8))
    plain, folded = modules(run), modules(run, fold=True)
    assert list(folded) == ["", "[0-2]", "[0-2].fc", "3", OUTSIDE]
    assert folded["[0-2].fc"]["total_ns"] == sum(plain[f"{i}.fc"]["total_ns"] for i in range(3))
    assert plain[""]["us_per_sample"] == pytest.approx(plain[""]["total_ns"] / 16e3)
    assert modules(run, samples=4)[""]["us_per_sample"] == pytest.approx(
        plain[""]["total_ns"] / 4e3
    )


def test_a_second_derivative_belongs_to_the_module_of_the_first(record, level):
    delay = Delay()

    class SlowTwiceBack(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.clone()

        @staticmethod
        def backward(ctx, grad):
            return DelayInBackward.apply(grad, delay)

    class Curved(nn.Module):
        def forward(self, x):
            return SlowTwiceBack.apply(x)

    model, x = nn.Sequential(nn.Tanh(), Curved(), nn.Tanh()), torch.ones(4, requires_grad=True)
    with record(level=level) as run:
        (gradient,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
        torch.autograd.grad(gradient.sum(), x)
    assert modules(run)["1"]["backward_ns"] >= delay.ns > 0
