"""Modules keep their rows, under their present names, while the model changes."""

import copy
import gc

import pytest
import torch
from support import mlp, modules
from torch import nn


class Adapter(nn.Module):
    def __init__(self, base):
        super().__init__()
        self.base_layer, self.lora = base, nn.Identity()

    def forward(self, x):
        return self.base_layer(x) + self.lora(x)


def counts(recording):
    rows = recording.report("modules").rows
    return {(row["root"], row["path"]): row["calls"] for row in rows if row["root"]}


def test_a_layer_that_is_wrapped_later_takes_its_present_name(record):
    model = nn.Sequential(nn.Linear(4, 4))
    with record() as run:
        model(torch.ones(4))
        model[0] = Adapter(model[0])
        for _ in range(3):
            model(torch.ones(4))
    rows = {path: (row["type"], row["calls"]) for path, row in modules(run).items() if row["root"]}
    assert rows == {
        "": ("Sequential", 4),
        "0": ("Adapter", 3),
        "0.base_layer": ("Linear", 4),
        "0.lora": ("Identity", 3),
    }


@pytest.mark.parametrize("keeps_last", [False, True])
def test_copies_made_in_each_step_share_rows_and_names(record, keeps_last):
    model, sizes = mlp(), []
    for steps in (50, 500):
        with record(level="modules") as run:
            for _ in range(steps):
                clone = copy.deepcopy(model)
                clone(torch.ones(4))
                if not keeps_last:
                    del clone
        found = counts(run)
        assert sum(calls for (_, path), calls in found.items() if path == "2") == steps
        sizes.append(len(found))
    assert sizes[0] == sizes[1] <= 8


def test_models_that_live_side_by_side_stay_apart(record):
    model = mlp()
    average = copy.deepcopy(model)
    with record() as run:
        for _ in range(3):
            model(torch.ones(4))
        average(torch.ones(4))
    assert counts(run)["Sequential", "0"] == 3
    assert counts(run)["Sequential#2", "0"] == 1


def test_another_model_does_not_take_the_rows_of_one_that_is_gone(record):
    with record() as run:
        mlp()(torch.ones(4))
        gc.collect()
        nn.Sequential(nn.Tanh())(torch.ones(4))
    rows = run.report("modules").rows
    assert [(row["root"], row["type"]) for row in rows if row["path"] == "0"] == [
        ("Sequential", "Linear"),
        ("Sequential#2", "Tanh"),
    ]


def test_an_export_is_a_compilation_and_its_layers_get_rows(record, level):

    model, x = nn.Sequential(mlp(), nn.Tanh(), nn.Linear(4, 2)), torch.ones(3, 4)
    with record(level=level) as run:
        exported = torch.export.export(model, (x,)).module()
        for _ in range(4):
            output = exported(x)
            output.sum().backward()
    assert torch.equal(output, model(x))
    rows = modules(run)
    assert [rows[path]["calls"] for path in ("0", "0.0", "0.1", "0.2", "1", "2")] == [4] * 6
    assert (rows["0.0"]["type"], rows["0.0"]["backward_ns"] > 0) == ("Linear", True)
    assert len({row["root"] for row in rows.values() if row["root"]}) == 1
    assert [row["function"] for row in run.report("compiles").rows] == ["torch.export"]
    assert run.report().steps == 4
