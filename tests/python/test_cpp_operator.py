"""An operator from TORCH_LIBRARY needs no code of its own."""

import inspect
from pathlib import Path

import opscope
import pytest
import torch
from opscope import _adapter
from support import check
from tracing_support import operators

pytestmark = pytest.mark.any_torch


@pytest.fixture(scope="module")
def scale(tmp_path_factory):
    library = tmp_path_factory.mktemp("operator") / "scale.so"
    source = Path(__file__).with_name("cpp_operator.cpp")
    check(*_adapter.find_compiler(), source, *_adapter.compile_flags(), "-O0", "-o", library)
    torch.ops.load_library(library)
    return torch.ops.cpp_test.scale


def test_its_calls_show_their_line_and_arguments(record, scale):
    with record(level="shapes") as run:
        for length in (3, 5):
            line = inspect.currentframe().f_lineno + 1
            scale(torch.ones(2, length), 0.5, "sum", [1])
    (row,) = [row for row in run.report("calls").rows if row["name"] == "cpp_test::scale"]
    assert (row["calls"], row["source"]) == (2, f"{__file__}:{line}")
    assert row["args"] == {
        "image": "float32[2, *]",
        "factor": "0.5",
        "mode": "'sum'",
        "axes": "[1]",
    }


def test_it_is_traced_whole_and_replays_as_eager_runs(scale):
    def function(x):
        return scale(x + 1, 0.5, "mean", [0])

    traced = opscope.trace(function, nderivs=0)
    for _ in range(6):
        x = torch.randn(4, 3)
        assert torch.equal(traced(x), function(x))
    assert traced.replays == 5
    assert "cpp_test::scale" in operators(traced.graph_for(x))
