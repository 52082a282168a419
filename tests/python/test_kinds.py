"""Kinds of work: which calls and steps have which, and reports on one of them."""

import random

import opscope
import pytest
import torch
from kinds_support import Cache, LanguageModel, generate, train_and_validate
from support import calls, cli, cli_json, mlp, modules
from torch import nn


def kinds(recording, **query):
    return [row["kind"] for row in recording.report("steps", **query).rows]


@pytest.mark.parametrize(("no_grad", "calls_eval"), [(True, True), (True, False), (False, True)])
def test_validation_is_told_from_training(record, level, no_grad, calls_eval):
    with record(level=level) as run:
        train_and_validate(mlp(), [0, 0, 5, 0, 0, 0, 5, 0, 0, 5], no_grad, calls_eval)
    rows = run.report("steps").rows
    assert [row["kind"] for row in rows] == ["train"] * 10
    assert [row["step"] for row in rows if row["cause"] == "eval"] == [3, 7]
    training, validation = (run.report("modules", kind=kind).rows for kind in ("train", "eval"))
    for rows, count in ((training, 10), (validation, 15)):
        assert {row["root"]: row["calls"] for row in rows if row["root"]} == {
            "Sequential": count,
            "MSELoss": count,
        }
    assert training[0]["backward_ns"] > 0
    assert all(row["backward_ns"] == 0 for row in validation)


@pytest.mark.parametrize("seed", range(4))
def test_the_kinds_divide_the_calls_among_them(record, seed):
    choose = random.Random(seed)
    batches = [3] + [choose.choice([0, 0, 1, 4]) for _ in range(choose.randrange(3, 40))]
    with record() as run:
        train_and_validate(mlp(), batches)
    run.export("copy.json")
    for recording in (run, opscope.load("copy.json")):
        training, validation = (calls(recording, kind=kind) for kind in ("train", "eval"))
        assert training["aten::linear"] == 2 * len(batches)
        assert validation["aten::linear"] == 2 * sum(batches)
        assert "AddmmBackward0" not in validation
        assert kinds(recording) == ["train"] * len(batches)
    assert cli_json("copy.json")["kinds"] == cli_json(run.path)["kinds"]
    walls = {
        kind: {row["step"]: row["wall_ns"] for row in run.report("steps", kind=kind).rows}
        for kind in (None, "train", "eval")
    }
    assert walls[None] == {
        step: ns + walls["eval"].get(step, 0) for step, ns in walls["train"].items()
    }


@pytest.mark.parametrize("cache", [Cache, tuple])
def test_a_hand_written_generation_loop(record, level, cache):
    model = LanguageModel().eval()
    with record(level=level) as run:
        for length in (5, 9):
            generate(model, length, 6, cache)
    assert kinds(run) == (["prefill"] + ["decode"] * 5) * 2
    assert modules(run, kind="decode")["head"]["calls"] == 10
    assert [row["step"] for row in run.report("steps", kind="prefill").rows] == [0, 6]
    assert [row["kind"] for row in run.sql("SELECT kind FROM steps ORDER BY step")] == kinds(run)


def test_generation_without_a_cache_and_from_embeddings(record):
    class Uncached(LanguageModel):
        def generate(self, tokens):
            for _ in range(5):
                tokens = torch.cat([tokens, self(tokens)], 1)

    uncached, embedded = Uncached().eval(), mlp().eval()
    with record() as by_tokens, torch.no_grad():
        for length in (3, 20):
            uncached.generate(torch.ones(2, length, dtype=torch.long))
    with record() as by_embeddings, torch.no_grad():
        for length in (9, 1, 1, 1, 1) * 2:
            embedded(torch.ones(2, length, 4))
    assert kinds(by_tokens) == kinds(by_embeddings) == (["prefill"] + ["decode"] * 4) * 2


def test_another_call_of_one_token_does_not_continue_a_generation(record):
    """As Whisper makes to detect the language."""
    model = LanguageModel().eval()
    with record() as run, torch.no_grad():
        for _ in range(2):
            generate(model, 5, 3)
            model(torch.ones(2, 1, dtype=torch.long))
    assert kinds(run) == ["prefill", "decode", "decode", "eval"] * 2


def test_inputs_of_one_token_alone_are_no_generation(record):
    model = LanguageModel().eval()
    with record() as run, torch.no_grad():
        for length in (1, 1, 1, 1, 7, 1, 3, 1, 1, 4, 5, 6, 7, 8):
            model(torch.ones(2, length, dtype=torch.long))
    assert kinds(run) == ["eval"] * 14


def test_other_work_goes_by_its_root_and_method(record):
    class Autoencoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.down, self.up, self.out = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 4)

        def encode(self, x):
            return self.down(x)

        def decode(self, x):
            return self.out(self.up(x))

    vae, denoiser = Autoencoder(), mlp()
    with record() as run, torch.no_grad():
        for _ in range(2):
            vae.decode(denoiser(denoiser(vae.encode(torch.ones(4)))))
    assert (
        kinds(run) == ["Autoencoder.encode", "Sequential", "Sequential", "Autoencoder.decode"] * 2
    )
    assert calls(run, kind="Autoencoder.decode")["aten::linear"] == 4


def test_the_program_may_name_a_steps_kind(record):
    model = mlp()
    with record() as run:
        for kind in ("roll out", None, "roll out", "<b>"):
            with torch.no_grad():
                model(torch.ones(4))
            run.step(kind=kind)
    assert kinds(run) == ["roll out", "eval", "roll out", "<b>"]
    assert modules(run, kind="roll out")[""]["calls"] == 2
    assert modules(run, kind="eval")[""]["calls"] == 1
    assert run.report("steps").facts["step_rule"] == "manual"
    assert any("--kind 'roll out'" in row["advice"] for row in run.report(kind="roll out").rows)


@pytest.mark.parametrize("kind", ["", 3])
def test_a_kind_must_be_a_name(record, kind):
    with record() as run, pytest.raises(ValueError, match="kind must be a name"):
        run.step(kind=kind)


def test_every_view_takes_a_kind_and_an_unknown_one_lists_the_others(record):
    with record(level="shapes", memory=True) as run:
        train_and_validate(mlp(), [2, 0, 2, 0])
    whole = cli_json(run.path)["wall_ns"]
    for view in ("summary", "modules", "ops", "steps", "calls", "memory", "processes"):
        assert 0 < cli_json(run.path, "--view", view, "--kind", "eval")["wall_ns"] < whole
    for command in (["report", run.path], ["diff", run.path, run.path]):
        result = cli(*command, "--kind", "decode")
        assert result.returncode != 0
        assert "kind 'decode'" in result.stderr and "choose from eval, train" in result.stderr
