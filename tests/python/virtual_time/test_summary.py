"""The summary judges the steady state, and each kind of work by itself."""

import itertools
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor

import opscope
import pytest
import torch
from kinds_support import Cache, LanguageModel, generate, train_and_validate
from support import OPSCOPE, Slow, alarms, causes, mlp, train
from torch import nn
from virtual_time import clock


def findings(recording, **query):
    return {row["kind"]: row for row in recording.report(**query).rows}


def kinds(recording):
    return {row["kind"]: row for row in recording.report().tables["kinds"]}


def language_model(seconds_a_token):
    model = LanguageModel().eval()
    model.head.register_forward_hook(
        lambda _, inputs, output: clock.advance(0.01 + seconds_a_token * output.shape[1])
    )
    return model


def test_start_up_and_shutdown_dilute_no_share(record):
    model = nn.Sequential(Slow(clock.taking(0.008)), Slow(clock.taking(0.002)))
    with record() as run:
        clock.advance(30)
        train(model, 20)
        clock.advance(30)
    assert findings(run)["module"]["share"] == pytest.approx(0.8, abs=0.02)
    assert "outside" not in findings(run)
    assert run.report().facts["start_up_ns"] == pytest.approx(30.01e9, rel=0.001)
    assert str(run.report()).count("Start-up took 30.0 s") == 1


def test_the_loops_own_code_is_still_found(record):
    with record() as run:
        clock.advance(30)
        train(Slow(clock.taking(0.004)), 20, clock.taking(0.006))
    outside = findings(run)["outside"]
    assert outside["share"] == pytest.approx(0.6, abs=0.02)
    assert "--steps" not in outside["advice"]


def test_validation_is_a_share_and_no_alarm(record, level):
    model = nn.Sequential(mlp(), Slow(clock.taking(0.01)))
    with record(level=level) as run:
        train_and_validate(model, [20 * (step % 10 == 9) for step in range(41)])
    assert causes(run) == dict.fromkeys((10, 20, 30, 40), "eval")
    assert alarms(run) == {}
    assert kinds(run)["eval"]["share"] == pytest.approx(2 / 3, abs=0.01)
    assert kinds(run)["train"]["max_ns"] == pytest.approx(0.01e9, rel=0.05)


def test_a_step_is_slow_only_among_those_of_its_kind(record):
    model, extra = language_model(0.001), itertools.count()
    model.embed.register_forward_hook(lambda *_: clock.advance(0.06 * (next(extra) == 33)))
    with record() as run:
        for _ in range(6):
            generate(model, 200, 10)
    assert causes(run) == {33: "embed"}
    assert re.search(r"median of 11.\d ms for decode", alarms(run)["slow_steps"]["finding"])
    facts = run.report().facts
    assert facts["first_token_ns"] == pytest.approx(0.21e9, rel=0.01)
    assert facts["between_tokens_ns"] == pytest.approx(0.011e9, rel=0.02)
    assert run.report("steps", kind="prefill").facts["median_ns"] == pytest.approx(0.21e9, rel=0.01)


def test_a_rare_kind_is_compared_with_its_earlier_steps(record):
    model = language_model(0.001)
    with record(level="modules") as run:
        for length in (50, 50, 50, 50, 50, 900):
            generate(model, length, 400)
    assert causes(run) == {2000: "shape"}
    assert alarms(run) == {}


def test_a_single_generation_still_shows_its_prefill(record):
    with record() as run:
        clock.advance(30)
        generate(language_model(0.001), 100, 11)
    assert kinds(run)["prefill"]["share"] == pytest.approx(0.5, abs=0.01)


def test_the_innermost_scope_that_grew_is_the_cause(record):
    steps = itertools.count(1)

    def save_at_times():
        with opscope.scope("callbacks"):
            clock.advance(0.001)
            with opscope.scope("save checkpoint"):
                clock.advance(0.2 * (next(steps) % 10 == 0))

    with record() as run, opscope.scope("epoch"):
        train(mlp(), 35, save_at_times)
    assert causes(run) == dict.fromkeys((10, 20, 30), "save checkpoint")
    finding = alarms(run)["slow_steps"]
    step = int(finding["subject"])
    assert finding["advice"].endswith(f"--view ops --steps {step}:{step + 1}")


@pytest.mark.parametrize("name", ["it's $HOME", "-dash", "größe"])
def test_advice_can_be_pasted_into_a_shell(record, name):
    small, large = mlp(), nn.Sequential()
    large.add_module(name, Slow(clock.taking(0.01)))
    with record() as run:
        for _ in range(6):
            large(small(torch.ones(4)))
            run.step()
    advice = findings(run, steps="2:")["module"]["advice"]
    command = f"{shlex.join([OPSCOPE, 'report', str(run.path)])} {advice[advice.index('--view') :]}"
    shown = subprocess.run(command, shell=True, capture_output=True, text=True, check=True).stdout
    assert "4 steps" in shown and "aten::mul" in shown and "aten::addmm" not in shown


@pytest.mark.parametrize("period", [1, 10])
def test_memory_leaks_only_if_its_troughs_rise(record, period):
    kept = []

    def grow_and_clear(clears):
        steps = itertools.count(1)

        def after_step():
            step = next(steps)
            if step % period == 0:
                kept.append(torch.empty(100_000))
            if clears and step % 30 == 0:
                kept.clear()

        kept.clear()
        with record(memory=True) as run:
            train(mlp(), 119, after_step)
        return run.report("memory").facts["leaks"]

    assert grow_and_clear(clears=True) == []
    (leak,) = grow_and_clear(clears=False)
    assert leak["bytes_per_step"] == pytest.approx(400_000 / period, rel=0.1)


@pytest.mark.parametrize("holder", ["long", "short"])
def test_only_what_outlives_its_request_is_a_leak(tmp_path, holder):
    models, held, leaks = {"short": nn.ReLU(), "long": nn.Tanh()}, [], []

    def hold(name):
        if name == holder:
            held.append(torch.empty(100_000))

    def count_leaks():
        leaks.append(len(opscope.load(tmp_path / "trace").report("memory").facts["leaks"]))

    def serve_others(*_):
        for _ in range(20):
            hold("long")
            other.submit(models["short"], torch.ones(1)).result()
        count_leaks()

    with ThreadPoolExecutor(1) as other, opscope.profile(tmp_path / "trace", memory=True) as run:
        for _ in range(2):
            models["long"](torch.ones(1))
            other.submit(models["short"], torch.ones(1)).result()
        models["short"].register_forward_hook(lambda *_: hold("short"))
        models["long"].register_forward_hook(serve_others)
        models["long"](torch.ones(1))
        held.clear()
    count_leaks()
    assert run.report("steps").facts["concurrent"]
    assert leaks == [holder == "short"] * 2


def test_a_cache_that_grows_during_one_generation_is_no_leak(record):
    model, cache = LanguageModel().eval(), []
    model.register_forward_hook(lambda *_: cache.append(torch.empty(100_000)))
    with record(memory=True) as run:
        generate(model, 5, 50, Cache)
    assert run.report("memory").facts["leaks"] == []


@pytest.mark.parametrize(
    ("is_calibrated", "seconds", "is_rough"),
    [(False, 0, True), (False, 1, False), (True, 0, False)],
)
def test_a_large_cost_by_the_default_ratios_is_called_rough(
    record, monkeypatch, is_calibrated, seconds, is_rough
):
    monkeypatch.setattr(opscope._core, "is_calibrated", lambda: is_calibrated)
    with record() as run:
        train(nn.Sequential(mlp(), Slow(clock.taking(seconds))), 100)
    assert (run.report().recorder_share > 0.03) == (seconds == 0)
    for trace in (run, opscope.load(run.export("trace.json"))):
        assert ("`opscope doctor`" in str(trace.report())) == is_rough
