import csv
import io
import json
import os
from pathlib import Path

import opscope
import pyarrow.parquet
import pytest
import torch
from exporting import AWKWARD, gpu_job
from support import cli, mlp, train

pytestmark = pytest.mark.any_torch


def test_sums_over_several_batches_equal_the_report(record):
    with record() as run:
        train(mlp(), 800)
    found = run.sql(
        "SELECT name, count(*) AS calls, sum(duration_ns) AS total_ns, sum(self_ns) AS self_ns"
        " FROM ops GROUP BY name ORDER BY name"
    )
    assert sum(row["calls"] for row in found) > 2**16
    assert found == [
        {key: row[key] for key in found[0]} for row in run.report("ops", sort="name").rows
    ]
    assert run.sql("SELECT step, count(*) AS n FROM modules GROUP BY 1", steps=(7, 8)) == [
        {"step": 7, "n": 4}
    ]


def test_formats_keep_values_exact_and_text_as_text(record):
    with record() as run, opscope.scope(AWKWARD):
        torch.ones(1)
    query = (
        "-- A comment\nSELECT name, '=1+1' AS name, 9007199254740993 AS big, 0.125 AS part,"
        " NULL AS nothing, [1, 2] AS list, DATE '2020-01-02' AS day FROM ops WHERE kind = 'scope'"
    )
    assert json.loads(cli("sql", run.path, query, "--format", "json").stdout)["rows"] == [
        {"name": AWKWARD, "name_2": "=1+1", "big": 2**53 + 1, "part": 0.125}
        | {"nothing": None, "list": [1, 2], "day": "2020-01-02"}
    ]
    (row,) = csv.DictReader(io.StringIO(cli("sql", run.path, "--format", "csv", query).stdout))
    assert (row["name"], row["name_2"], row["big"]) == (AWKWARD, "'=1+1", str(2**53 + 1))
    text = cli("sql", run.path, query).stdout
    assert "9007199254740993" in text and "0.125" in text and "\x1b" not in text


def test_an_exported_file_has_the_same_tables():
    job = opscope.load(gpu_job())
    job.export("it's [a] *.parquet")
    query = "SELECT operator, sum(duration_ns) AS ns FROM kernels GROUP BY 1"
    result = cli("sql", "it's [a] *.parquet", query, "--format", "csv")
    assert result.stdout == "operator,ns\naten::linear,1500000\n", result.stderr
    tables = {row["name"] for row in job.sql("SHOW TABLES")}
    assert tables == {
        "events",
        "ops",
        "modules",
        "steps",
        "kernels",
        "memory",
        "compiles",
        "samples",
    }
    pyarrow.parquet.write_table(pyarrow.table({"a": [1]}), "other.parquet")
    assert "not one from `opscope export`" in cli("sql", "other.parquet", "FROM ops").stderr


def test_long_results_are_cut_only_as_text():
    lines = cli("sql", gpu_job(), "FROM range(5000)").stdout.splitlines()
    assert len(lines) == 1002 and "5,000 rows" in lines[-1]
    assert len(cli("sql", gpu_job(), "FROM range(5000)", "--format", "csv").stdout.split()) == 5001


def test_wrong_queries_fail_clearly_and_leave_nothing():
    Path("tmp").mkdir()
    result = cli("sql", gpu_job(), "SELECT nmae FROM ops", env={"TMPDIR": os.path.abspath("tmp")})
    assert result.returncode == 2 and "nmae" in result.stderr and "Traceback" not in result.stderr
    assert os.listdir("tmp") == []
    assert cli("sql", gpu_job()).returncode == 2
    job = opscope.load(gpu_job())
    for query, cause in [("SELEC 1", "syntax error"), (" ", "empty"), ("\udcff", "UTF-8")]:
        with pytest.raises(ValueError, match=cause):
            job.sql(query)


def test_duckdb_installs_nothing():
    setting = "SELECT current_setting('autoinstall_known_extensions') AS is_on"
    assert opscope.load(gpu_job()).sql(setting) == [{"is_on": False}]
