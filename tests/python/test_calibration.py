"""`opscope doctor` measures what events cost on this machine, and recordings use that."""

import re
import shutil

import opscope
import pytest
from opscope import _adapter, _calibration
from support import cli, modules, script

KINDS = 16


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
    # A busy machine may rightly be refused.
    (verdict,) = re.findall(r"cost +(calibrated|not calibrated, because .* varied)", result.stdout)
    assert cache.exists() == (verdict == "calibrated")


def test_a_round_has_the_time_of_the_kinds_of_event_in_its_workload(monkeypatch):
    monkeypatch.setattr(opscope._core, "CalibrationRound", lambda *values: values)
    training, *_, inference = _calibration._workloads()

    def kinds(step, level):
        timed_ns = _calibration._run_round(step, level)[2]
        return {name for name, kind in {"op": 0, "call": 2, "node": 4}.items() if timed_ns[kind]}

    assert kinds(training, "modules") == {"node"}
    assert kinds(inference, "ops") == {"op"}
    assert kinds(inference, "shapes") == {"call"}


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
        cache.write_text(f"{thousandths} " * KINDS + "thousandths")
        assert cli("run", "-o", f"trace{thousandths}", program).stdout == "True\n"
        return opscope.load(f"trace{thousandths}")

    low, high = recorded(100), recorded(3000)
    cache.unlink()
    assert 0 < 5 * modules(low)[""]["recorder_ns"] < modules(high)[""]["recorder_ns"]
    assert cli("run", "-o", "default", program).stdout == "False\n"
