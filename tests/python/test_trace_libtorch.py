import opscope
import pytest
from libtorch_support import build_example, needs_torch_package
from support import check
from tracing_support import operators


@pytest.mark.any_torch  # The Python tests build the same sources against each version.
@needs_torch_package
def test_the_example_traces_and_trains_as_eager_does():
    build_example("libtorch_trace")
    text, counts = check("build/replay").split("\n}\n")
    graph = opscope.Graph.parse(text + "}")
    assert [value.name for value in graph.inputs] == ["input.0", "weight"]
    assert {"prim::If", "prim::FusionGroup"} <= set(operators(graph))
    assert counts.startswith("16 replays\n2 eager calls: a branch")
