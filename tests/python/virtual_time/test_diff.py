"""What changed between two recordings. Times are planted, so that the answer is known."""

import itertools
import json
import random

import pytest
from kinds_support import LanguageModel, generate
from support import Slow, cli, train
from torch import nn
from virtual_time import clock


@pytest.fixture
def noisy():
    """Makes a function that takes about so many seconds."""
    noise = random.Random(0)
    return lambda seconds: lambda: clock.advance(seconds * noise.uniform(0.9, 1.1))


@pytest.fixture
def recorded(record, noisy):
    def run_with(scale=1, extra=0, layers=3, **options):
        def layer(more):
            parts = (Slow(noisy(scale * 1e-4 + more * (i == 1))) for i in range(5))
            return nn.Sequential(*parts)

        model = nn.Sequential(*(layer(extra * (i == 1)) for i in range(layers)))
        with record(**{"level": "modules", **options}) as run:
            train(model, 60)
        return run.path

    return run_with


def diff(before, after, *options):
    result = cli("diff", before, after, "--format", "json", *options)
    return result.returncode, json.loads(result.stdout)


def test_the_deepest_module_that_explains_comes_first_and_trips_the_gate(recorded, level):
    before, after = recorded(level=level), recorded(extra=1.5e-3, level=level)
    code, report = diff(before, after, "--fail-over", "10")
    first = report["rows"][0]
    assert (code, first["kind"], first["name"], first["significant"]) == (1, "module", "1.1", True)
    assert first["after_ns"] - first["before_ns"] == pytest.approx(1.5e6, rel=0.1)
    assert first["before_calls"] == first["after_calls"] == 1
    assert diff(before, after, "--fail-over", "200")[0] == 0
    code, undone = diff(after, before, "--fail-over", "10")
    assert (code, undone["rows"][0]["name"], undone["rows"][0]["verdict"]) == (0, "1.1", "faster")


def test_a_recording_does_not_differ_from_itself(recorded):
    trace = recorded(level="ops")
    code, report = diff(trace, trace, "--fail-over", "0")
    assert code == 0
    assert {row["kind"] for row in report["rows"]} == {"module", "op"}
    assert not any(row["significant"] for row in report["rows"])


def test_a_machine_that_is_shown_to_be_slower_is_allowed_for(recorded):
    before = recorded(scale=5)
    with clock.slower(2):
        same, changed, doubled = recorded(10), recorded(10, extra=4e-3), recorded(20)
    code, report = diff(before, same, "--fail-over", "20")
    assert code == 0
    assert report["machine_scale"] == pytest.approx(2, rel=0.15)
    rows = diff(before, changed)[1]["rows"]
    assert [row["name"] for row in rows if row["verdict"] == "slower"][:1] == ["1.1"]
    assert diff(before, doubled, "--fail-over", "20")[0] == 1


def test_without_evidence_for_the_machine_the_gate_trips(recorded):
    code, report = diff(recorded(scale=5), recorded(scale=10), "--fail-over", "80")
    assert (code, report["machine_scale"]) == (1, 1)


def test_a_slower_machine_excuses_nothing_that_it_did_not_slow(recorded):
    before = recorded(scale=5)
    with clock.slower(3):
        after = recorded(scale=5, extra=4e-3)
    assert diff(before, after, "--fail-over", "30")[0] == 1


@pytest.mark.parametrize("slice_seconds", [1e-3, 3e-3])
def test_a_busy_neighbour_is_no_change_and_hides_none(record, slice_seconds):
    def recorded(is_shared, extra=0):
        def work(seconds):
            clock.advance(seconds)
            for _ in range(round(seconds / 1e-4) * is_shared):
                if chance.random() < 1e-4 / slice_seconds:
                    clock.advance(slice_seconds, preempted=True)

        layers = (Slow(lambda i=i: work(1e-3 + extra * (i == 3))) for i in range(10))
        with record(level="modules") as run:
            train(nn.Sequential(*layers), 60)
        return run.path

    chance = random.Random(0)
    alone, shared = recorded(False), recorded(True)
    for pair in ((alone, shared), (shared, alone)):
        assert not any(row["significant"] for row in diff(*pair)[1]["rows"])
    assert "After: the thread was preempted for" in cli("diff", alone, shared).stdout
    code, report = diff(alone, recorded(True, extra=4e-3), "--fail-over", "20")
    assert (code, report["rows"][0]["name"]) == (1, "3")


def test_a_new_layer_shows_with_its_calls(recorded):
    _, report = diff(recorded(scale=3, level="ops"), recorded(scale=3, layers=4, level="ops"))
    rows = {row["name"]: row for row in report["rows"]}
    assert (rows["3"]["before_ns"], rows["3"]["significant"]) == (0, True)
    assert (rows["aten::mul"]["before_calls"], rows["aten::mul"]["after_calls"]) == (44, 59)


class Wrapper(nn.Module):
    def __init__(self, inner, extra=None):
        super().__init__()
        self.inner, self.extra = inner, extra

    def forward(self, x):
        return self.inner(x if self.extra is None else self.extra(x))


def blocks(noisy, wrap=lambda block: block, seconds=(1e-3, 1e-3)):
    return nn.Sequential(*(wrap(nn.Sequential(Slow(noisy(it)), Slow())) for it in seconds))


def compared(record, before, after):
    paths = []
    for model in (before, after):
        with record(level="modules") as run:
            train(model, 30)
        paths.append(run.path)
    return {row["name"]: row for row in diff(*paths)[1]["rows"] if row["kind"] == "module"}


def verdicts(rows):
    return {name: row["verdict"] for name, row in rows.items() if row["verdict"]}


def test_layers_are_paired_across_a_wrapper_of_the_model(record, noisy):
    plain, wrapped = blocks(noisy), Wrapper(Wrapper(blocks(noisy)))
    rows = compared(record, plain, wrapped)
    assert verdicts(rows) == {"Wrapper": "added", "inner": "added"}
    assert not any(row["significant"] for row in rows.values())
    assert rows["inner.inner.1.0"]["before_name"] == "1.0"
    assert verdicts(compared(record, wrapped, plain)) == {"Wrapper": "removed", "inner": "removed"}
    slower = compared(record, plain, Wrapper(blocks(noisy, seconds=(1e-3, 3e-3))))
    assert next(iter(verdicts(slower).items())) == ("inner.1.0", "slower")


def test_an_adapter_is_added_beside_the_layer_that_it_wraps(record, noisy):
    adapted = blocks(noisy, lambda block: Wrapper(block, Slow(noisy(1e-3))))
    rows = compared(record, blocks(noisy), adapted)
    assert verdicts(rows) == {
        "0.extra": "added",
        "1.extra": "added",
        "0": "slower inside",
        "1": "slower inside",
        "Sequential": "slower inside",
    }
    assert rows["0.extra"]["significant"]
    assert rows["0.inner.0"]["before_ns"] == pytest.approx(1e6, rel=0.1)


def test_each_kind_is_compared_with_itself(record):
    def generating(seconds_a_token, tokens):
        model = LanguageModel().eval()
        model.head.register_forward_hook(
            lambda _, inputs, output: clock.advance(0.01 + seconds_a_token * (output.shape[1] - 1))
        )
        with record() as run:
            for _ in range(8):
                generate(model, 101, tokens)
        return run.path

    before = generating(1e-4, 10)
    assert diff(before, generating(1e-4, 2), "--fail-over", "1")[0] == 0
    after = generating(3e-4, 10)
    code, report = diff(before, after, "--fail-over", "50")
    assert (code, report["step_kind"]) == (1, "prefill")
    assert {row["step_kind"] for row in report["rows"] if row["significant"]} == {"prefill"}
    assert diff(before, after, "--fail-over", "1", "--kind", "decode")[0] == 0


def test_a_run_that_slows_down_step_by_step_trips_the_gate(record):
    def recorded(growth):
        steps = itertools.count()
        with record(level="modules") as run:
            train(nn.Sequential(Slow(lambda: clock.advance(0.01 + growth * next(steps)))), 100)
        return run.path

    assert cli("diff", recorded(1e-4), recorded(2e-4), "--fail-over", "25").returncode == 1
