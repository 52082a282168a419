"""The recorder's cost is timed in the job, and taken out of what people are shown."""

import time

import opscope
import pytest
import torch
from support import REPOSITORY, Samples, cli, cli_json, mlp, modules, train, train_on
from torch import nn


class Tiny(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.GRUCell(4, 4)

    def forward(self, x):
        for _ in range(20):
            x = self.cell(x, x)
        return x


class Waiting(nn.Module):
    def forward(self, x):
        time.sleep(0.002)
        return x


@pytest.fixture(scope="module", params=["modules", "ops", "shapes"])
def run(request, tmp_path_factory):
    with opscope.profile(tmp_path_factory.mktemp("net") / "trace", request.param) as run:
        train(nn.Sequential(Tiny(), Waiting()), 40)
    return run


def test_the_cost_is_where_the_operators_are_and_shares_are_without_it(run):
    rows, raw = modules(run, steps="1:"), modules(run, steps="1:", raw=True)
    assert rows["0"]["recorder_ns"] > 20 * rows["1"]["recorder_ns"] > 0
    assert rows["0"]["share"] < raw["0"]["share"]
    tops = [rows[""], rows["(outside any module)"]]
    for path, row in rows.items():
        assert 0 <= row["recorder_ns"] <= row["total_ns"]
        assert row | {"share": 0} == raw[path] | {"share": 0}
        net_ns = sum(it["total_ns"] - it["recorder_ns"] for it in tops)
        assert row["share"] == pytest.approx((row["total_ns"] - row["recorder_ns"]) / net_ns)
        assert raw[path]["share"] == pytest.approx(
            row["total_ns"] / sum(it["total_ns"] for it in tops)
        )


def test_the_views_agree_on_the_cost(run):
    steps = run.report("steps", steps="1:40")
    in_steps = sum(row["recorder_ns"] for row in steps.rows)
    rows = modules(run, steps="1:40")
    assert rows[""]["recorder_ns"] + rows["(outside any module)"]["recorder_ns"] == in_steps
    assert steps.recorder_share == pytest.approx(in_steps / steps.wall_ns)
    assert sum(row["wall_ns"] for row in steps.rows) == steps.facts["steady_ns"] == steps.wall_ns


def test_operators_keep_their_measured_order_for_programs(run):
    rows = run.report("ops").rows
    assert [it["self_ns"] for it in rows] == sorted((it["self_ns"] for it in rows), reverse=True)
    net_ns = sum(it["self_ns"] - it["recorder_ns"] for it in rows)
    for row in rows:
        assert 0 <= row["recorder_ns"] <= min(row["self_ns"], row["total_recorder_ns"])
        assert row["share"] == pytest.approx((row["self_ns"] - row["recorder_ns"]) / net_ns)


def test_text_is_net_unless_raw_is_asked_for(run):
    def backward_ms(*options):
        text = cli("report", run.path, "--view", "modules", *options, env={"COLUMNS": "200"}).stdout
        assert ("taken out" in text, "Recorder" in text) == (not options, bool(options))
        words = next(line for line in text.splitlines() if "GRUCell" in line).split()
        value, unit = words[words.index("GRUCell") + 4 :][:2]
        return float(value) * {"ms": 1, "s": 1000}[unit]

    measured = modules(run)["0.cell"]["backward_ns"] / 1e6
    assert backward_ms() < backward_ms("--raw") == pytest.approx(measured, rel=0.006)
    assert cli_json(run.path, "--view", "ops", "--raw")["rows"] == run.report("ops", raw=True).rows


def test_the_page_is_net_unless_raw_is_asked_for(run):
    row = modules(run)["0.cell"]
    measured, net = (f",{ns}," for ns in (row["total_ns"], row["total_ns"] - row["recorder_ns"]))
    pages = [run.export(f"{raw}.html", raw=raw).read_text() for raw in (False, True)]
    assert [(net in page, measured in page) for page in pages] == [(True, False), (False, True)]


def test_shapes_and_memory_have_their_own_cost(record):
    def cost(**options):
        with record(**options) as run:
            train(Tiny(), 40)
        return modules(run, steps="1:")[""]["recorder_ns"]

    assert cost(level="shapes", memory=True) > cost(level="ops") > cost(level="modules")


def test_a_loop_that_waits_for_its_workers_has_lost_no_time(record):
    samples = Samples(60, lambda _: time.sleep(0.03))
    with record(level="shapes") as run:
        train_on(Tiny(), torch.utils.data.DataLoader(samples, 2, num_workers=1))
    spent = modules(run, steps="5:25")[""]["recorder_ns"]
    added = sum(row["recorder_ns"] for row in run.report("steps", steps="5:25").rows)
    assert added < spent / 2


def test_a_trace_without_timings_has_the_estimate_that_it_stored():
    table = opscope.load(REPOSITORY / "tests/data/format-2.opscope").report("modules")
    assert 0 < table.rows[0]["recorder_ns"] < table.rows[0]["total_ns"]


def test_a_diff_names_new_inputs_and_threads(record):
    def recorded(rows, threads):
        torch.set_num_threads(threads)
        with record() as run, torch.no_grad():
            for _ in range(6):
                model(torch.ones(rows, 4))
        return run

    model = mlp()
    text = " ".join(str(opscope.diff(recorded(2, 2), recorded(8, 1))).split())
    assert "inputs changed from float32[2, 4] to float32[8, 4]" in text
    assert "threads changed from 2 to 1" in text
