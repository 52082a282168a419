"""A seeded sample of `make sweep`. torch's test helpers change a process, so it has its own."""

import sys
from pathlib import Path

import pytest
from support import check

SAMPLE = """
import random, sweep
names = random.Random(0).sample(sorted(sweep.OPERATORS), 40) + ["transpose", "unbind", "diagonal"]
for name in names + random.Random(0).sample(sorted(sweep.MODULES), 8):
    print(f"{name}: {sweep.sweep(name)}")
"""


@pytest.mark.any_torch
def test_torchs_own_samples_replay_as_eager_runs():
    printed = check(sys.executable, "-c", SAMPLE, env={"PYTHONPATH": str(Path(__file__).parent)})
    assert "wrong" not in printed and printed.count(": replayed") >= 42, printed
