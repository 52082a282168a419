"""Where steps end in programs that are not one loop over one model, recorded and imported."""

import gc
import json
import sys

import opscope
import pytest
import torch
from support import check, mlp, modules, script
from torch import nn
from traces import rows, span, write


class Autoencoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.third = nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 4)

    def decode(self, x):
        return self.third(self.second(self.first(x)))

    def forward(self, x):
        return self.third(self.second(self.first(x)))


def fit(model, steps, *optimizers):
    for _ in range(steps):
        model(torch.ones(2, 4)).sum().backward()
        for optimizer in optimizers:
            optimizer.step()


def sgd(model):
    return torch.optim.SGD(model.parameters(), lr=0.01)


def adam(model):
    return torch.optim.Adam(model.parameters())


def a_new_optimizer_takes_over():
    model = mlp()
    first = sgd(model)
    fit(model, 5, first)
    fit(model, 20, adam(model))


def an_old_optimizer_takes_over():
    model = mlp()
    first, second = sgd(model), adam(model)
    fit(model, 5, first)
    fit(model, 100, second)


def optimizers_train_in_turns():
    model = mlp()
    for optimizer in (sgd(model), adam(model)) * 2:
        fit(model, 6, optimizer)


def two_optimizers_step_together():
    model = mlp()
    fit(model, 12, sgd(model), adam(model))


def a_critic_steps_more_often():
    model = mlp()
    generator, critic = sgd(model), adam(model)
    for _ in range(12):
        fit(model, 1, generator)
        fit(model, 3, critic)


def an_optimizer_never_steps():
    model = mlp()
    optimizer = sgd(model)
    with torch.no_grad():
        for _ in range(12):
            model(torch.ones(4))
    del optimizer


def gradients_accumulate():
    model = mlp()
    optimizer = sgd(model)
    for _ in range(12):
        fit(model, 3)
        optimizer.step()


def forward_is_called_directly():
    model = Autoencoder()
    for _ in range(12):
        model.forward(torch.ones(4))


def torchs_own_forward_is_called_directly():
    model = mlp()
    for _ in range(12):
        model.forward(torch.ones(4))


def decode_is_called_directly():
    model = Autoencoder()
    for _ in range(12):
        model.decode(torch.ones(4))


def a_loss_stands_beside_the_model():
    model, loss = mlp(), nn.MSELoss()
    for _ in range(12):
        loss(model(torch.ones(4)), torch.ones(4))


def a_transform_comes_before_the_model():
    model, transform = mlp(), nn.Flatten()
    for _ in range(12):
        model(transform(torch.ones(2, 4)))


def the_model_has_no_parameters():
    model = nn.ReLU()
    for _ in range(12):
        model(torch.ones(4))


PROGRAMS = [
    (optimizers_train_in_turns, 24, "optimizer"),
    (a_new_optimizer_takes_over, 25, "optimizer"),
    (an_old_optimizer_takes_over, 105, "optimizer"),
    (two_optimizers_step_together, 12, "optimizer"),
    (a_critic_steps_more_often, 12, "optimizer"),
    (gradients_accumulate, 12, "optimizer"),
    (an_optimizer_never_steps, 12, "root_call"),
    (forward_is_called_directly, 12, "root_call"),
    (torchs_own_forward_is_called_directly, 12, "root_call"),
    (decode_is_called_directly, 12, "root_call"),
    (a_loss_stands_beside_the_model, 12, "root_call"),
    (a_transform_comes_before_the_model, 12, "root_call"),
    (the_model_has_no_parameters, 12, "root_call"),
]


@pytest.mark.parametrize(("program", "steps", "rule"), PROGRAMS)
def test_a_recording_counts_them_and_says_how(record, level, program, steps, rule):
    with record(level=level) as run:
        program()
    table = run.report("steps")
    assert [row["step"] for row in table.rows] == list(range(steps))
    assert (table.facts["step_rule"], table.lost) == (rule, {})
    assert "A step ends when" in str(run.report())


@pytest.mark.parametrize(("program", "steps", "rule"), PROGRAMS)
def test_a_range_is_recorded_as_it_is_reported(record, program, steps, rule):
    first, end = steps - 5, steps - 2
    with record() as whole:
        program()
    gc.collect()
    with record(steps=(first, end)) as part:
        program()
    assert [row["step"] for row in part.report("steps").rows] == list(range(first, end))
    counts = [
        {path: row["calls"] for path, row in rows.items()}
        for rows in (modules(part), modules(whole, steps=(first, end)))
    ]
    assert counts[0] == counts[1]


@pytest.mark.parametrize(("program", "steps", "rule"), PROGRAMS)
def test_an_imported_trace_follows_the_same_rules(program, steps, rule):
    activities = [torch.profiler.ProfilerActivity.CPU]
    with torch.profiler.profile(activities=activities, with_stack=rule == "root_call") as profiler:
        program()
    profiler.export_chrome_trace("trace.json")
    table = opscope.load("trace.json").report("steps")
    assert (len(table.rows), table.facts["step_rule"]) == (steps, rule)


def test_a_method_that_raises_or_is_being_debugged_is_still_one_step(record):
    class Failing(Autoencoder):
        def decode(self, x):
            raise ValueError(self.third(self.first(x)))

    def trace_lines(*_):
        return trace_lines

    model, failing, kept = Autoencoder(), Failing(), []
    with record() as raised:
        for _ in range(4):
            with pytest.raises(ValueError) as error:
                failing.decode(torch.ones(4))
            kept.append(error)
        model(torch.ones(4))
    previous = sys.gettrace()
    with record() as debugged:
        sys.settrace(trace_lines)
        try:
            for _ in range(4):
                model.decode(torch.ones(4))
        finally:
            sys.settrace(previous)
        model(torch.ones(4))
    assert (raised.report().steps, debugged.report().steps) == (5, 5)


def test_an_imported_method_may_begin_with_its_first_module():
    events = []
    for start in range(0, 600, 100):
        events.append(span("vae.py(3): decode", start, 90, "python_function"))
        events += [
            span(f"nn.Module: Linear_{i}", start + 30 * i, 30, "python_function") for i in range(3)
        ]
    assert len(rows(write(events), "steps")) == 6


def test_an_optimizer_and_tensors_that_gc_freeze_has_set_aside_are_found():
    source = """
        import gc, json, opscope, torch

        model = torch.nn.Linear(512, 512, bias=False)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        gc.freeze()
        with opscope.profile("trace", memory=True) as run:
            for _ in range(5):
                for _ in range(2):
                    model(torch.ones(512)).sum().backward()
                optimizer.step()
        print(json.dumps([run.report("steps").rows, run.report("memory").rows]))
    """
    steps, memory = json.loads(check(sys.executable, script(source)))
    assert [row["optimizer_ns"] > 0 for row in steps] == [True] * 5
    held = {row["path"]: row["live_at_peak_bytes"] for row in memory}
    assert held["(before the recording)"] == 512 * 512 * 4
