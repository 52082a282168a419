import json
from pathlib import Path

import opscope
import pytest
from exporting import gpu_job
from support import cli

pytestmark = pytest.mark.any_torch


@pytest.fixture
def pair():
    """A step of 1000 µs, and one in which an operator takes 200 µs longer."""
    return gpu_job("before.json", steps=30), gpu_job("after.json", steps=30, slower_us=200)


def test_fail_over_is_a_gate(pair):
    before, after = pair
    limits = {"0": 1, "19": 1, "19.5%": 1, "21": 0, "-1": 2, "nan": 2, "five": 2, "": 2}
    codes = {it: cli("diff", before, after, "--fail-over", it).returncode for it in limits}
    assert codes == limits
    assert cli("diff", after, before, "--fail-over", "0").returncode == 0
    assert cli("diff", before, before, "--fail-over", "0").returncode == 0


def test_a_tripped_gate_still_reports(pair):
    result = cli("diff", *pair, "--fail-over", "5", "--format", "json", "-o", "diff.html")
    assert result.returncode == 1 and "20.0% slower" in result.stderr
    printed = json.loads(result.stdout)
    table = opscope.diff(opscope.load(pair[0]), pair[1])
    assert (printed["rows"], printed["slowdown"]) == (table.rows, table.facts["slowdown"])
    assert {row["name"]: row["change_ns"] for row in table.rows}["aten::addmm"] == 200_000
    assert Path("diff.html").exists()


def test_its_page_replaces_nothing_unasked(pair):
    Path("diff.html").write_text("mine")
    assert cli("diff", *pair, "-o", "diff.html").returncode == 1
    assert cli("diff", *pair, "-o", "diff.csv").returncode == 2
    assert cli("diff", pair[0], "absent", "-o", "diff.html", "--force").returncode == 1
    assert Path("diff.html").read_text() == "mine"
    opscope.diff(*pair, output="diff.html", force=True)
    assert "aten::addmm" in Path("diff.html").read_text()


def test_paging_is_unknown_in_an_imported_trace(pair):
    table = opscope.diff(*pair)
    assert table.facts["before_page_faults"] is table.rows[0]["after_paging_ns"] is None
