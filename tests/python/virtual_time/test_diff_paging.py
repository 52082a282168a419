"""diff tells the page faults that malloc causes by chance from those that the code causes."""

import random
import re

import opscope
import pytest
import torch
from support import Slow, cli, train, train_on
from torch import nn
from virtual_time import clock
from virtual_time.diffs import changes

LAYERS = 5
FAULT_NS = 2000


@pytest.fixture
def recorded(record):
    """Each layer works for 4 ms. One touches between `pages[0]` and `pages[1]` new pages, and one
    gives them back."""
    chance = random.Random(0)

    def run_with(
        pages=(0, 0),
        touches=0,
        releases=4,
        extra=None,
        mapped=0,
        leaked=0,
        steps=40,
        batch=2,
        hook=None,
        appended=(),
        **options,
    ):
        held = [0]

        def work(layer):
            clock.advance(4e-3 + (extra or {}).get(layer, 0))
            clock.touch_mapping(mapped * (layer == 2))
            clock.grow_heap(leaked * (layer == 1))
            if layer == touches:
                held.append(chance.randint(*pages))
                clock.grow_heap(held[-1])
            if layer == releases:
                clock.grow_heap(-held.pop())

        model = nn.Sequential(*(Slow(lambda i=i: work(i)) for i in range(LAYERS)), *appended)
        if hook:
            model.register_forward_hook(hook)
        with record(**{"level": "modules", **options}) as run:
            train_on(model, [torch.ones(batch, 4)] * steps)
        return run.path

    return run_with


def test_paging_that_only_moves_is_no_change(recorded, level):
    before = recorded((3000, 3000), touches=0, releases=4)
    after = recorded((3000, 3000), touches=2, releases=3, level=level)
    rows = {row["name"]: row for row in opscope.diff(before, after).rows}
    for side, touches, releases in (("before", "0", "4"), ("after", "2", "3")):
        expected = dict.fromkeys("01234", 0) | {touches: 6e6, releases: 1.5e6}
        paging = {name: rows[name][f"{side}_paging_ns"] for name in expected}
        assert paging == pytest.approx(expected, rel=0.02)
    assert rows["2"]["after_ns"] - rows["2"]["before_ns"] == pytest.approx(6e6, rel=0.02)
    assert changes(before, after) == changes(after, before) == {}


def test_more_faults_are_no_change_where_the_steps_differ_by_as_many(recorded):
    before, after = recorded(), recorded((0, 6000))
    assert changes(before, after) == changes(after, before) == {}
    result = cli("diff", before, after, "--fail-over", "0")
    assert result.returncode == 0
    assert "can differ by chance" in result.stdout


def test_trimming_in_every_step_of_the_same_program_is_no_change(recorded, level):
    before, after = recorded(), recorded((4000, 4000), level=level)
    assert changes(before, after) == changes(after, before) == {}
    assert cli("diff", before, after, "--fail-over", "0").returncode == 0


@pytest.mark.parametrize("cause", ["module", "operator", "inputs", "threads", "malloc"])
def test_with_another_program_it_is_a_change(recorded, monkeypatch, cause):
    before = recorded((1000, 1000), releases=0, level="ops")
    if cause == "threads":
        torch.set_num_threads(2)
    elif cause == "malloc":
        monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "0")
    change = {
        "module": {"appended": [nn.Identity()]},
        "operator": {"hook": lambda _, inputs, out: out.cos()},
        "inputs": {"batch": 3},
    }.get(cause, {})
    after = recorded((4000, 4000), releases=0, level="ops", **change)
    assert changes(before, after) == pytest.approx({"0": 3000 * FAULT_NS * 1.25}, rel=0.02)
    assert changes(after, before) == pytest.approx({"0": -3000 * FAULT_NS * 1.25}, rel=0.02)
    result = cli("diff", before, after, "--fail-over", "25")
    assert result.returncode == 1
    assert "is put down to the code" in result.stdout
    assert ("MALLOC_TRIM_THRESHOLD_=0" in result.stdout) == (cause == "malloc")


def test_a_heap_that_leaks_is_a_change_however_it_is_trimmed(recorded):
    before, after = recorded(), recorded((3000, 3000), leaked=2000)
    assert changes(before, after)["1"] == pytest.approx(2000 * FAULT_NS, rel=0.05)
    assert opscope.diff(before, after).facts["slowdown"] > 0.15


def test_a_new_large_tensor_is_a_change_however_the_heap_varies(recorded):
    before, after = recorded((0, 6000)), recorded((0, 6000), mapped=2000)
    assert changes(before, after)["2"] == pytest.approx(2000 * FAULT_NS, rel=0.05)


def test_a_fault_that_was_timed_too_long_excuses_nothing(recorded):
    before = recorded(mapped=3000)
    with clock.slower(2):
        after = recorded(mapped=3000, extra={2: 4e-3})
    assert changes(before, after) == pytest.approx({"2": 4e6}, rel=0.05)
    text = cli("diff", before, after).stdout
    assert "put down to the code" not in text
    assert re.search(r"Page faults took about (6\.\d\d ms) of a step before and \1 after", text)


@pytest.mark.parametrize("seed", range(6))
def test_paging_hides_no_change_of_another_layer(recorded, seed):
    chance = random.Random(seed)
    slowed, *others = chance.sample(range(LAYERS), LAYERS)

    def paging():
        touches, releases = sorted(chance.sample(others, 2))
        return {"pages": (0, chance.choice([0, 6000])), "touches": touches, "releases": releases}

    before, after = recorded(**paging()), recorded(**paging(), extra={slowed: 2e-3})
    assert changes(before, after) == pytest.approx({str(slowed): 2e6}, rel=0.05)
    assert cli("diff", before, after, "--fail-over", "5").returncode == 1


def test_a_layer_that_pages_more_shows_only_its_own_change(recorded):
    before, after = recorded(), recorded((0, 2000), extra={0: 3e-3})
    assert changes(before, after) == pytest.approx({"0": 3e6}, rel=0.05)


def test_where_its_paging_varies_widely_that_takes_more_steps(recorded):
    def row(steps):
        before, after = recorded(steps=steps), recorded((0, 6000), extra={0: 3e-3}, steps=steps)
        return next(it for it in opscope.diff(before, after).rows if it["name"] == "0")

    few, many = row(20), row(250)
    assert [few["change_ns"], many["change_ns"]] == pytest.approx([3e6, 3e6], rel=0.05)
    assert (few["significant"], many["significant"]) == (False, True)


def test_the_faults_of_an_added_layer_are_its_own(record):
    def recorded(layers):
        chance = random.Random(0)
        model = nn.Sequential(
            Slow(clock.taking(0.01)),
            *(Slow(lambda: clock.grow_heap(chance.randint(0, 2000))) for _ in range(layers)),
        )
        with record(level="modules") as run:
            train(model, 40)
        return run.path

    first = opscope.diff(recorded(0), recorded(1)).rows[0]
    assert (first["name"], first["significant"]) == ("1", True)


@pytest.mark.parametrize("options", [{"budget": 5}, {"level": "ops", "every": 3}])
def test_a_step_has_only_its_own_faults_when_the_level_changes(recorded, options):
    trace = recorded((3000, 3000), **options)
    rows = {row["name"]: row for row in opscope.diff(trace, trace).rows}
    assert rows["0"]["before_paging_ns"] == pytest.approx(3000 * FAULT_NS, rel=0.02)


def test_an_export_keeps_the_paging(recorded, tmp_path):
    before, after = recorded((0, 6000), level="ops"), recorded((0, 3000), touches=1, level="ops")
    assert cli("export", after, "-o", tmp_path / "after.json").returncode == 0
    exported, native = (opscope.diff(before, it) for it in (tmp_path / "after.json", after))
    assert exported.rows == native.rows
    assert any(row["after_paging_ns"] for row in exported.rows)


def test_short_steps_and_overlapping_recordings_have_all_their_faults(record):
    model = Slow(lambda: clock.touch_mapping(100))
    with record(level="modules") as outer, record(level="modules") as inner:
        train(model, 100)
    for run in (outer, inner):
        assert opscope.diff(run.path, run.path).facts["before_page_faults"] == 100


def test_no_change_of_chunk_moves_a_fault_to_another_layer(record, level):
    # Preemption makes the rows means, in which every step shows.
    pages = Slow(lambda: clock.touch_mapping(1000))
    model = nn.Sequential(pages, Slow(clock.taking(1e-3, preempted=True)))
    with record(level=level) as run:
        train(model, 250)
    rows = {row["name"]: row for row in opscope.diff(run.path, run.path).rows}
    assert rows["0"]["after_paging_ns"] > 0
    assert rows["1"]["after_paging_ns"] == rows["(outside any module)"]["after_paging_ns"] == 0
