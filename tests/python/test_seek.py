"""Some steps of a long recording, against an export for which the whole file was read."""

import signal
import struct
import sys
from pathlib import Path

import opscope
import pytest
from support import OPSCOPE, execute

pytestmark = pytest.mark.any_torch

PROGRAM = """
import os, signal, sys, torch, opscope
from torch import nn
from torch.utils.checkpoint import checkpoint

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.act, self.last = nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4)

    def forward(self, x):
        return self.last(checkpoint(lambda y: self.act(self.first(y)), x, use_reentrant=False))

class Dies(nn.Module):
    def forward(self):
        os.kill(os.getpid(), signal.SIGKILL)

level, ending = sys.argv[1:]
teacher, student, x = Net(), Net(), torch.ones(2, 4)
# A limit that is never reached, for the smaller chunks that come with it.
with opscope.profile("trace", level, keep="400K") as run:
    teacher(x)  # Only this call shows which of the two is "Net" and which "Net#2".
    losses = []
    for step in range(150):
        losses.append(student(x).sum())
        if step % 10 == 9:  # A backward pass that reaches into earlier steps.
            sum(losses).backward()
            losses.clear()
        run.step()
    if ending == "killed":
        Dies()()
"""


@pytest.mark.parametrize(("level", "ending"), [("shapes", "stopped"), ("ops", "killed")])
def test_steps_that_are_sought_read_as_in_the_whole_file(level, ending):
    result = execute(sys.executable, "-c", PROGRAM, level, ending)
    assert result.returncode == (-signal.SIGKILL if ending == "killed" else 0), result.stderr
    recording = opscope.load("trace")
    assert result.returncode != 0 or recording.report().lost == {}
    assert execute(OPSCOPE, "export", "trace", "-o", "all.json").returncode == 0
    whole = opscope.load("all.json")

    def compare(steps):
        for view in ("modules", "ops", "steps", "calls"):
            found, expected = (it.report(view, steps=steps) for it in (recording, whole))
            assert (found.rows, found.warnings) == (expected.rows, expected.warnings)

    for steps in ("1:3", "77:78", "138:141", "149:"):
        compare(steps)
    rows = recording.report("modules", steps="139:140").rows
    assert (rows[0]["root"], rows[0]["calls"]) == ("Net#2", 1)
    assert rows[0]["recompute_ns"] > 0
    warnings = " ".join(recording.report(steps="1:3").warnings)
    assert ("abruptly in step 150" in warnings and "Dies" in warnings) == (ending == "killed")

    (file,) = Path("trace").glob("*.opscope")
    data = bytearray(file.read_bytes())
    chunks = [at for at in range(4096, len(data), 4096) if data[at : at + 4] == b"CHNK"]
    streams_and_steps = [struct.unpack_from("<16xI29xI", data, at) for at in chunks]
    middle = 1000 + next(
        at
        for at, (stream, step) in zip(chunks, streams_and_steps, strict=True)
        if stream == 1 and step >= 10
    )
    data[middle : middle + 8] = b"\xff" * 8
    file.write_bytes(data)
    assert recording.report("ops").lost["damaged_chunks"] == 1
    compare("1:3")
    compare("138:141")
