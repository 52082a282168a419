import json
import re
import sys
import threading
from pathlib import Path

import opscope
import pytest
import torch
from opscope import control
from opscope.control import Profiler, ProfilerOptions
from support import calls, mlp


def events(text):
    """Each row of a printed table as its indented name and its calls."""
    return [(name, int(count)) for name, count in re.findall(r"^( *aten::\S+) +(\d+) ", text, re.M)]


def test_options():
    with pytest.warns(UserWarning, match="'colour' is not a profiler option"):
        options = ProfilerOptions({"state": None, "sorted_key": "ave", "colour": 1})
    assert (options["state"], options["sorted_key"], options["tracer_level"]) == (
        "All",
        "ave",
        "Default",
    )
    assert (options["batch_range"], options["profile_path"]) == ([0, sys.maxsize], None)
    assert options.with_state("CPU") is options
    assert options["state"] == "CPU"
    with pytest.raises(ValueError, match="colour"):
        options["colour"]


def test_the_batch_range_starts_and_stops_and_every_path_is_written(capsys):
    paths = {"profile_path": "trace", "timeline_path": "line.json", "op_summary_path": "table.txt"}
    x = torch.ones(1)
    with Profiler(options=ProfilerOptions({"batch_range": [2, 5], **paths})) as profiler:
        for _ in range(8):
            x.cos()
            profiler.record_step()
    printed = capsys.readouterr().out
    assert (profiler.batch_id, events(printed)) == (8, [("aten::cos", 3)])
    assert re.search("Event +Calls +Total +CPU Time +GPU Time +Min +Max +Ave +Ratio", printed)
    assert Path("table.txt").read_text() == printed
    assert calls(opscope.load("trace")) == {"aten::cos": 3}
    timeline = json.loads(Path("line.json").read_text())["traceEvents"]
    assert [event["name"] for event in timeline].count("aten::cos") == 3


def test_reaching_the_start_while_running_resets_and_counting_alone_does_not(capsys):
    x = torch.ones(1)
    for change, expected in ((True, 1), (False, 4)):
        profiler = Profiler(options=ProfilerOptions({"batch_range": [2, 3]}))
        profiler.start()
        for _ in range(4):
            x.cos()
            profiler.record_step(change)
        profiler.stop()
        assert events(capsys.readouterr().out) == [("aten::cos", expected)]


def test_disabled_nested_and_failing_profilers(capsys):
    default = control.get_profiler()
    with Profiler(enabled=False) as outer:
        outer.record_step()
        with (
            pytest.warns(UserWarning, match="could not start: state must be"),
            Profiler(options=ProfilerOptions({"state": "TPU"})) as inner,
        ):
            assert control.get_profiler() is inner
        assert control.get_profiler() is outer
    assert (control.get_profiler(), outer.batch_id, capsys.readouterr().out) == (default, 0, "")


def test_functions_start_reset_and_stop_once(capsys):
    x = torch.ones(1)
    control.stop_profiler()
    control.start_profiler("CPU")
    x.tan()
    control.reset_profiler()
    x.sin()
    control.start_profiler("All")
    x.cos().cos()
    for wrong in (
        lambda: control.start_profiler("TPU"),
        lambda: control.start_profiler("CPU", "More"),
        lambda: control.stop_profiler("size"),
    ):
        with pytest.raises(ValueError, match="must be one of"):
            wrong()
    control.stop_profiler(profile_path="trace")
    printed = capsys.readouterr().out
    assert events(printed) == [("aten::sin", 1), ("aten::cos", 2)]
    assert "GPU" not in printed
    with (
        pytest.warns(UserWarning, match="exists and is kept"),
        control.profiler("CPU", "calls", "trace"),
    ):
        x.sin().tan().tan()
    assert events(capsys.readouterr().out) == [("aten::tan", 2), ("aten::sin", 1)]
    assert "aten::cos" in calls(opscope.load("trace"))
    assert "aten::tan" in calls(opscope.load("trace-2"))


def test_tracer_levels_and_thread_detail(capsys):
    model, x = mlp(), torch.ones(2, 4)

    def printed(**options):
        with Profiler(options=ProfilerOptions(options)):
            model(x)
            thread = threading.Thread(target=x.cos)
            thread.start()
            thread.join()
        return capsys.readouterr().out

    assert events(printed()) == [("aten::linear", 2), ("aten::relu", 1), ("aten::cos", 1)]
    detail = printed(tracer_level="OpDetail")
    assert (" aten::addmm", 2) in events(detail)
    assert "Module" not in detail
    relu = printed(tracer_level="AllOpDetail").split("Module 1\n")[1].split("Module 2")[0]
    assert events(relu) == [("aten::relu", 1), (" aten::clamp_min", 1)]
    assert events(printed(output_thread_detail=True).split("Thread 2 of")[1]) == [("aten::cos", 1)]


def test_cuda_profiler_lists_no_kernels_for_cpu_work():
    with control.cuda_profiler("kernels.csv"):
        torch.ones(1)
    assert len(Path("kernels.csv").read_text().splitlines()) == 1
    with pytest.raises(ValueError, match="csv, kvp"), control.cuda_profiler("other", "xml"):
        pass
