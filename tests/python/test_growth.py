"""Files stay small however many names, modules and workers a job has had."""

import multiprocessing
import os
import sys

import opscope
import pytest
import torch
from support import calls, check, modules, script
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
KEEP = 128 << 10


def sizes(run):
    """Of the other processes' files."""
    own = f"-{os.getpid()}.opscope"
    return [it.stat().st_size for it in run.path.glob("*.opscope") if not it.name.endswith(own)]


def in_child(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join()
    assert child.exitcode == 0


def use_many_names_and_modules():
    for number in range(70_000):
        with opscope.scope(f"batch {number}"):
            pass
    nn.Sequential(nn.ModuleList(nn.Identity() for _ in range(3000)))[0][0](None)
    nn.Sequential(*(nn.Identity() for _ in range(3000)))(None)


@pytest.mark.parametrize("later", ["child", "session"])
def test_a_later_file_holds_only_the_names_that_it_uses(record, later):
    model = nn.Sequential(nn.ReLU(), nn.DataParallel(nn.Sequential(nn.Tanh(), nn.Sigmoid())))

    def use_few():
        for name in ("batch 69999", "new"):
            with opscope.scope(name):
                pass
        for layer in reversed(model[1].module):
            layer(torch.ones(1))

    with record() as outer:
        use_many_names_and_modules()
        model(torch.ones(1))
        if later == "child":
            in_child(use_few)
            file = min(outer.path.glob("*.opscope"), key=lambda it: it.stat().st_size)
        else:
            with record() as inner:
                use_few()
            [file] = inner.path.iterdir()
    assert file.stat().st_size < 32 << 10
    recording = opscope.load(file)
    counts = calls(recording)
    assert [counts[name] for name in ("batch 69999", "new", "aten::tanh")] == [1, 1, 1]
    rows = [(path, row["type"], row["calls"]) for path, row in modules(recording).items()]
    assert rows[:-1] == [
        ("", "Sequential", 0),
        ("1", "Sequential", 0),
        ("1.0", "Tanh", 1),
        ("1.1", "Sigmoid", 1),
    ]
    assert recording.report().lost == {}


def test_decorate_lists_uncalled_modules_that_an_earlier_recording_numbered(record, capsys):
    model = nn.Sequential(nn.ReLU(), nn.Tanh())
    with record():
        nn.Sigmoid()(torch.ones(1)), model(torch.ones(1))
        opscope.decorate(model)
        model[0](torch.ones(1))
        opscope.print_modules(model)
        opscope.undecorate(model)
    output = capsys.readouterr().out
    assert ("ReLU" in output, "Tanh" in output, "Sigmoid" in output) == (True, True, False)


def test_respawned_workers_share_one_keep_and_the_newest_stay(record):
    class Data(torch.utils.data.Dataset):
        def __len__(self):
            return 2

        def __getitem__(self, index):
            with opscope.scope(f"epoch {epoch}"):
                return index

    with record(keep=KEEP) as run:
        for epoch in range(20):  # noqa: B007
            list(torch.utils.data.DataLoader(Data(), num_workers=2))
    kept = sizes(run)
    assert KEEP / 2 < sum(kept) <= KEEP + 2 * max(kept)
    assert run.report().lost == {"dropped_workers": 40 - len(kept)}
    assert f"dropped the first {40 - len(kept)} workers" in run.report().warnings[0]
    assert (calls(run).get("epoch 0"), calls(run)["epoch 19"]) == (None, 2)


def test_workers_of_workers_count_too_and_running_ones_are_never_dropped(record):
    def child():
        torch.nn.ReLU()(torch.ones(1))
        in_child(lambda: torch.ones(1))

    ours, theirs = multiprocessing.Pipe()
    with record(keep=KEEP) as run:
        resident = multiprocessing.get_context("fork").Process(
            target=lambda: (torch.ones(1).cos(), theirs.send(0), theirs.recv())
        )
        resident.start(), ours.recv()
        for _ in range(15):
            in_child(child)
        ours.send(0), resident.join()
    assert sum(sizes(run)) <= KEEP + 2 * max(sizes(run))
    assert run.report().lost["dropped_workers"] == 31 - len(sizes(run))
    assert calls(run)["aten::cos"] == 1


def test_without_a_limit_no_worker_is_dropped(record):
    with record(keep=0) as run:
        for _ in range(5):
            in_child(lambda: torch.ones(1))
    assert (len(sizes(run)), run.report().lost) == (5, {})


def test_ranks_that_have_ended_are_never_dropped():
    check(
        sys.executable,
        script("""
        import multiprocessing, os, torch, opscope
        def run(rank):
            os.environ["GLOO_SOCKET_IFNAME"] = "lo"
            torch.ones(1)
            if rank:
                store = torch.distributed.HashStore()
                torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
                torch.ones(1).cos()
        with opscope.profile("trace", keep="64K"):
            for rank in [True] * 6 + [False] * 12:
                child = multiprocessing.get_context("fork").Process(target=run, args=(rank,))
                child.start(), child.join()
    """),
    )
    recording = opscope.load("trace")
    assert calls(recording)["aten::cos"] == 6
    assert recording.report().lost["dropped_workers"] > 0


class Growing(nn.Module):
    """Large enough that not every new module has its tree walked."""

    def __init__(self):
        super().__init__()
        self.head = None
        self.layers = nn.ModuleList(nn.Identity() for _ in range(400))
        self.added = nn.ModuleList()

    def forward(self, x):
        for layer in self.layers:
            x = nn.ReLU()(layer(x))
            self.head = nn.Sigmoid()
            x = self.head(x)
        for _ in range(3):
            x = self.added.append(nn.Tanh())[-1](x)
        return x


def test_modules_that_a_large_forward_makes_get_the_right_names(record):
    model = Growing()
    with record(level="modules") as run:
        for _ in range(2):
            model(torch.ones(1))
    rows = {path: row["calls"] for path, row in modules(run).items() if "layers" not in path}
    added = {f"added.{number}": 1 for number in range(6)}
    assert rows == {
        "": 2,
        "<ReLU>": 800,
        "head": 800,
        "added": 0,
        **added,
        "(outside any module)": 0,
    }
