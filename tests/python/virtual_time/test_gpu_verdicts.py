"""What depends on how the stand-in GPU's times compare with the CPU's."""

import opscope
import pytest
from fake_gpu import MS, Layer, column, device_ns, fake, launch, setting, train
from opscope import _gpu
from torch import nn
from virtual_time import clock


@pytest.fixture(autouse=True)
def _cuda_has_started():
    _gpu.cuda_started()
    _gpu._has_started = False  # There is no CUDA allocator for later recordings to track.


def kinds(run):
    return column(run.report(), "kind", "finding")


def test_the_summary_says_what_bounds_the_job():
    with opscope.profile("gpu") as run:
        train(Layer(10 * MS), 6)
    assert "gpu_bound" in kinds(run)
    with opscope.profile("launches") as run:
        train(Layer(0.01 * MS, then=clock.taking(0.005)), 6)
    assert "launch_bound" in kinds(run)
    with opscope.profile("sync") as run:
        train(nn.Sequential(Layer(0), Layer(8 * MS, reads=True, then=clock.taking(0.04))), 6)
    assert "stand_in::item in module 1" in kinds(run)["sync_bound"]


def test_a_diff_sees_a_slower_kernel():
    for name, ns in (("before", MS), ("after", 3 * MS)):
        with opscope.profile(name):
            train(nn.Sequential(Layer(MS), Layer(ns, then=clock.taking(0.02))), 8)
    first = opscope.diff("before", "after").rows[0]
    assert (first["name"], first["significant"]) == ("1", True)


def test_dropped_and_unfinished_records_are_counted():
    with opscope.profile("a") as run:
        setting("drop", 3)
        train(Layer(MS), 4)
        launch("hung", 2200 * MS)
    assert run.report().lost == {"dropped_device_records": 4}
    assert any("too low" in warning for warning in run.report().warnings)
    assert device_ns(run) == pytest.approx(8 * MS, rel=1e-3)
    fake.fake_synchronize()


@pytest.mark.parametrize("steps", ["0:3", "2:5"])
def test_attaching_is_in_no_step(steps):
    setting("attach_ns", 500 * MS)
    with opscope.profile("a", steps=steps) as run:
        train(Layer(0), 6)
    setting("attach_ns", 0)
    rows = run.report("steps", raw=True).rows
    assert len(rows) == 3 and max(row["wall_ns"] for row in rows) < 100 * MS
