"""A calibration measures what events cost on this machine, and recordings use that."""

import re
import shutil
import sys
from pathlib import Path

import opscope
import pytest
import torch
from opscope import _adapter, _calibration
from support import cli, execute, modules, script

KINDS = 19
# A busy machine may rightly be refused.
VERDICT = r"(calibrated(?=: the phases)|not calibrated, because .* varied)"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """Has the adapter and nothing else. Returns the file that a calibration is kept in."""
    adapter = _adapter.build()
    (tmp_path / "cache").mkdir()
    shutil.copy(adapter, tmp_path / "cache")
    monkeypatch.setenv("OPSCOPE_CACHE", str(tmp_path / "cache"))
    return _adapter.cost_ratios_file(_adapter.build())


def test_doctor_passes_reuses_the_adapter_and_keeps_what_it_calibrated(cache):
    result = cli("doctor")
    assert (result.returncode, result.stdout.count("ok  ")) == (0, 7)
    assert "building" not in result.stderr
    (verdict,) = re.findall("cost +" + VERDICT, result.stdout)
    assert cache.exists() == (verdict == "calibrated")


@pytest.fixture
def first_use(cache):
    """Runs a program as the one that builds the adapter, which it copies to save the time."""
    built = _adapter.build().rename("built.so")

    def run(prologue=""):
        program = script(f"""
            import opscope, shutil, sys, torch
            from opscope import _adapter
            _adapter._compile = lambda _, target: shutil.copy({str(built)!r}, target)
            {prologue}
            with opscope.profile():
                torch.nn.Linear(2, 2)(torch.ones(2)).sum().backward()
            print(opscope._core.is_calibrated())
        """)
        result = execute(sys.executable, program)
        assert result.returncode == 0, result.stderr
        return result

    return run


def test_the_recording_that_builds_the_adapter_calibrates_it_and_later_ones_do_not(
    first_use, cache
):
    first, later = first_use(), first_use()
    (verdict,) = re.findall(VERDICT, first.stderr)
    assert first.stdout == later.stdout == f"{verdict == 'calibrated'}\n"
    assert "calibrat" not in later.stderr


@pytest.mark.parametrize(("name", "is_started"), [("python-that-fails", True), ("server", False)])
def test_a_program_goes_on_where_no_python_can_calibrate(first_use, name, is_started):
    Path(name).write_text(f"#!/bin/sh\ntouch {Path.cwd()}/started; exit 1")
    Path(name).chmod(0o700)
    result = first_use(f"sys.executable = {str(Path(name).absolute())!r}")
    assert result.stdout == "False\n"
    assert Path("started").exists() == ("Run `opscope doctor`" in result.stderr) == is_started


def test_a_round_has_the_time_of_the_kinds_of_event_in_its_workload(monkeypatch):
    monkeypatch.setattr(opscope._core, "CalibrationRound", lambda *values: values)
    training, *_, inference, _ = _calibration._workloads()

    def kinds(step, level):
        timed_ns = _calibration._run_round(step, level)[2]
        return {name for name, kind in {"op": 0, "call": 2, "node": 4}.items() if timed_ns[kind]}

    assert kinds(training, "modules") == {"node"}
    assert kinds(inference, "ops") == {"op"}
    assert kinds(inference, "shapes") == {"call"}


@pytest.mark.parametrize("level", ["ops", "shapes"])
def test_the_events_of_each_phase_are_counted_as_torch_counts_them(level):
    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Tanh(), torch.nn.Linear(4, 4))
    phases = _calibration.training(model, torch.ones(2, 4))
    names, expected = [], []
    for phase in phases:
        with torch.profiler.profile() as run:
            phase()
        events = run.profiler.kineto_results.events()
        names += [event.name() for event in events if event.scope() == 0]  # FUNCTION
        nodes = sum(name.startswith("autograd::engine::evaluate_function") for name in names)
        expected.append([len(names) - nodes, nodes])
    counts = [_calibration._count_events(phases, level, count) for count in (1, 2, 3)]
    # The places of operators, and of nodes, in format::Cost.
    assert [[sum(it[0:4]), sum(it[4:7] + it[12:15])] for it in counts] == expected


def test_a_recording_takes_out_what_was_calibrated_and_keeps_that(cache):
    program = script("""
        import opscope, torch
        model = torch.nn.Sequential(*(torch.nn.Linear(4, 4) for _ in range(50)))
        with torch.no_grad():
            for _ in range(200):
                model(torch.ones(4))
        print(opscope._core.is_calibrated())
    """)

    def recorded(thousandths):
        """With that ratio for the first two kinds, which are those of operators."""
        cache.write_text(f"{thousandths} " * 2 + "1500 " * (KINDS - 2) + "thousandths")
        result = cli("run", "-o", f"trace{thousandths}", program)
        assert (result.returncode, result.stdout) == (0, "True\n")
        return opscope.load(f"trace{thousandths}")

    low, high = recorded(200), recorded(14000)
    cache.unlink()
    assert 0 < 5 * modules(low)[""]["recorder_ns"] < modules(high)[""]["recorder_ns"]
    result = cli("run", "-o", "default", program)
    assert (result.returncode, result.stdout) == (0, "False\n")
