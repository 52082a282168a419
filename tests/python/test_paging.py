"""The kernel's own page faults reach the rows that caused them."""

import itertools
import mmap
import resource
import statistics

import opscope
import pytest
from support import Slow, train
from torch import nn

pytestmark = pytest.mark.any_torch


def touch_new_pages(count):
    with mmap.mmap(-1, count * mmap.PAGESIZE, flags=mmap.MAP_PRIVATE) as pages:
        pages.madvise(mmap.MADV_NOHUGEPAGE)
        pages[:: mmap.PAGESIZE] = b"x" * count


def test_each_module_and_node_has_its_share_of_the_faults(record, level):
    model = nn.Sequential(
        Slow(lambda: touch_new_pages(3000)), Slow(), Slow(backward=lambda: touch_new_pages(1000))
    )
    counts = []
    with record(level=level) as run:
        train(
            model, 12, lambda: counts.append(resource.getrusage(resource.RUSAGE_THREAD).ru_minflt)
        )
    faults = statistics.median(b - a for a, b in itertools.pairwise(counts))
    if faults == 0:
        pytest.skip("this kernel does not count page faults")

    # Counting starts after step 1. Where all steps have the same faults, their times do not matter.
    table = opscope.diff(run.path, run.path, steps="2:")
    assert table.facts["before_page_faults"] == pytest.approx(faults, rel=0.02)
    shares = {
        row["name"]: row["after_paging_ns"] / table.facts["after_paging_ns"] for row in table.rows
    }
    expected = {"0": 0.75, "1": 0, "2": 0.25, "DelayInBackwardBackward": 0.25, "Sequential": 1}
    assert {name: shares[name] for name in expected} == pytest.approx(expected, abs=0.05)
