"""A verdict such as "this step was slow" depends on every time in a recording, so a stall of the
machine could change it. The tests of verdicts are in virtual_time, and record on a virtual clock.
That has to be preloaded, and so they run in a process of their own."""

from pathlib import Path

import pytest
from support import run_tests

pytestmark = pytest.mark.any_torch


def test_the_verdicts_on_a_virtual_clock(virtual_clock, cupti_stand_in):
    run_tests(Path(__file__).with_name("virtual_time"), env=virtual_clock | cupti_stand_in)
