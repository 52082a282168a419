"""Who holds the memory."""

import itertools
import random
import threading

import torch
from support import Slow, mlp, train
from torch import nn
from torch.utils.data import DataLoader

MIB = 1 << 20
BEFORE = "(before the recording)"


def block(mebibytes):
    return torch.empty(mebibytes * MIB, dtype=torch.uint8)


def held(run, **query):
    """In whole MiB, since tensors that other tests left are live too."""
    rows = run.report("memory", **query).rows
    return {row["path"]: row["live_at_peak_bytes"] // MIB for row in rows}


def test_the_peak_is_split_by_who_allocated_what_was_live_then(record, level):
    kept = {}
    model = nn.Sequential(
        Slow(lambda: kept.update(first=block(8))),
        Slow(lambda: block(12)),  # Freed at once, and less than the peak.
        Slow(lambda: kept.update(third=block(16))),
        Slow(kept.clear),
    )
    with record(level=level, memory=True) as run:
        train(model, 3)
    assert {path: size for path, size in held(run).items() if size and path != BEFORE} == {
        "0": 8,
        "2": 16,
    }
    assert {row["device"] for row in run.report("memory").rows} == {"cpu"}


def test_older_tensors_and_their_gradients_are_labelled_until_freed(record):
    with record(memory=True) as baseline:
        anchor = block(1)
    others = held(baseline).get(BEFORE, 0) + 1
    weight = nn.Parameter(torch.zeros(MIB))
    weight.sum().backward()
    doomed = block(16)
    with record(memory=True) as run:
        del doomed
        block(32)
    assert held(run)[BEFORE] in (others + 8, others + 9)
    del anchor


def test_a_leak_shows_in_the_peaks_and_is_named(record):
    kept = []
    model = nn.Sequential(mlp(), Slow(lambda: kept.append(block(2))))
    with record(memory=True) as run:
        train(model, 10)
    table = run.report("memory")
    peaks = [row["peak_bytes"] for row in table.tables["step_peaks"]]
    assert [b - a for a, b in itertools.pairwise(peaks[2:])] == [2 * MIB] * 7
    assert peaks[1:] == [row["peak_bytes"] for row in run.report("steps").rows[1:]]
    (leak,) = table.facts["leaks"]
    assert (leak["path"], leak["bytes_per_step"]) == ("1", 2 * MIB)


def test_the_optimizers_state_has_its_own_row(record):
    model = nn.Linear(1024, 1024, bias=False)
    optimizer = torch.optim.Adam(model.parameters())
    with record(memory=True) as run:
        for _ in range(8):
            model(torch.ones(1, 1024)).sum().backward()
            optimizer.step()
    assert held(run)["(optimizer)"] >= 8
    assert run.report("memory").facts["leaks"] == []


def test_a_window_sees_what_came_before_it(record):
    kept = []
    with record(memory=True, steps="0:1") as baseline:
        kept.append(torch.ones(1))
    with record(memory=True, steps="4:6") as run:
        train(nn.Sequential(Slow(lambda: kept.append(block(4)))), 9)
    assert held(run)["0"] == 8
    assert held(run)[BEFORE] - held(baseline).get(BEFORE, 0) in (16, 17)


def test_random_allocations_freed_on_other_threads_give_the_true_peak(record):
    generator = random.Random(0)
    live, peak = [], 0
    with record(memory=True) as run:
        for _ in range(300):
            live.append(torch.empty(generator.randint(1, 9999), dtype=torch.uint8))
            peak = max(peak, sum(tensor.numel() for tensor in live))
            if generator.random() < 0.45:
                thread = threading.Thread(target=live.pop, args=[generator.randrange(len(live))])
                thread.start()
                thread.join()
    table = run.report("memory")
    assert sum(row["live_at_peak_bytes"] for row in table.rows if row["path"] != BEFORE) == peak
    assert table.lost == {}


def test_torch_profiler_still_sees_memory_and_tensors_outlive_the_recording(record):
    with record(memory=True), torch.profiler.profile(profile_memory=True) as profiler:
        survivor = block(4)
    assert max(event.cpu_memory_usage for event in profiler.events()) == 4 * MIB
    assert survivor.resize_(8 * MIB).fill_(1).sum() == 8 * MIB


def test_small_workers_are_left_out_of_the_text_alone(record):
    loader = DataLoader(range(2), num_workers=1, collate_fn=lambda _: torch.ones(4))
    with record(memory=True) as run:
        kept = block(8)
        for _ in range(3):
            list(loader)
    table = run.report("memory")
    assert len({row["pid"] for row in table.rows}) == 4
    assert "dataloader worker" not in str(table)
    assert "3 workers" in str(table)
    del kept
