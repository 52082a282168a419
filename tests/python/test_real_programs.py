"""Unedited programs of the kinds that people run. Each docstring says what its program does."""

import runpy
import shlex
from pathlib import Path

import pytest
from support import cli, modules

pytestmark = pytest.mark.any_torch


@pytest.fixture
def recorded(record):
    def run_program(name):
        with record(memory=True) as run:
            runpy.run_path(str(Path(__file__).with_name("programs") / f"{name}.py"))
        summary = run.report()
        assert not summary.lost
        for row in summary.rows:
            assert row["kind"] != "leak"
            _, suggests, options = row["advice"].partition("--view ")
            if suggests:
                result = cli("report", run.path, "--view", *shlex.split(options))
                assert result.returncode == 0, result.stderr
        return run

    return run_program


def kinds(recording):
    return [row["kind"] for row in recording.report("steps").rows]


def evaluating_steps(recording):
    return [row["step"] for row in recording.report("steps", kind="eval").rows]


def test_trainer_with_lora(recorded):
    run = recorded("trainer_with_lora")
    assert kinds(run) == ["eval"] + ["train"] * 12
    assert evaluating_steps(run) == [0, 5, 9]
    layer = "base_model.model.transformer.h.0.attn.c_attn"
    for kind, adapter_calls, base_calls in (("train", 24, 24), ("eval", 15, 16)):
        rows = modules(run, kind=kind)
        assert rows[f"{layer}.lora_A.default"]["calls"] == adapter_calls
        assert rows[f"{layer}.base_layer"]["calls"] == base_calls


def test_lightning_with_validation(recorded):
    run = recorded("lightning_with_validation")
    assert kinds(run) == ["train"] * 30
    assert evaluating_steps(run) == [0, 10, 20]
    assert [modules(run, kind=kind)["head"]["calls"] for kind in ("train", "eval")] == [30, 20]


def test_generate_text(recorded):
    run = recorded("generate_text")
    assert kinds(run) == (["prefill"] + ["decode"] * 7) * 4
    assert "Time between tokens" in str(run.report())


def test_whisper(recorded):
    run = recorded("whisper")
    assert kinds(run) == (["model.encoder", "prefill"] + ["decode"] * 5) * 3
    encoder_ns = min(row["forward_ns"] for row in run.report("steps").rows[::7])
    assert run.report().facts["first_token_ns"] > encoder_ns


def test_diffusion(recorded):
    assert (
        kinds(recorded("diffusion"))
        == (["UNet2DConditionModel"] * 5 + ["AutoencoderKL.decode"]) * 3
    )


def test_threaded_server(recorded):
    table = recorded("threaded_server").report("steps")
    assert ([row["kind"] for row in table.rows], table.facts["concurrent"]) == (["eval"] * 24, True)
    assert sorted(row["inputs"] for row in table.rows) == ["float32[64, 512]"] * 23 + [
        "float32[8000, 512]"
    ]


def test_gan(recorded):
    run = recorded("gan")
    assert kinds(run) == ["train"] * 20
    assert {row["root"]: row["calls"] for row in run.report("modules").rows if row["root"]} == {
        "Sequential": 20,
        "Sequential#2": 60,
        "Sequential#3": 4,
        "BCEWithLogitsLoss": 60,
    }


def test_reinforcement_learning(recorded):
    run = recorded("reinforcement_learning")
    assert kinds(run) == ["train"] * 20
    assert evaluating_steps(run) == [0, 4, 8, 12, 16]
    assert [modules(run, kind=kind)["actor"]["calls"] for kind in ("train", "eval")] == [20, 1000]
