import opscope
import pytest
from libtorch_support import build_example, needs_torch_package
from support import OUTSIDE, calls, check, modules


@pytest.mark.any_torch  # The Python tests build the same adapter against each version.
@needs_torch_package
def test_the_example_builds_against_the_installed_package_and_reports():
    build_example("libtorch")
    for level in ("ops", "modules"):
        check("build/train", level, level)
        recording = opscope.load(level)
        rows = modules(recording)
        assert [(path, row["type"], row["calls"]) for path, row in rows.items()] == [
            ("", "Net", 50),
            ("hidden", "Linear", 50),
            ("output", "Linear", 50),
            (OUTSIDE, "", 0),
        ]
        assert min(rows["hidden"]["backward_ns"], rows["output"]["backward_ns"]) > 0
        assert calls(recording, module="hidden")["AddmmBackward0"] == 50
        assert (recording.report().steps, calls(recording)["update"]) == (50, 50)
    assert calls(opscope.load("ops"))["aten::addmm"] == 100
    assert {row["kind"] for row in opscope.load("ops").report("steps").rows} == {"fit"}
