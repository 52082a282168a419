"""What torch.compile cost, and why it ran again."""

import pytest
import torch
from support import Delay, calls, cli, cli_json, mlp, modules, script


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


def scaled(x):
    return x.sin() * 2


def names_in(phases):
    return [name for phase in phases for name in (phase["name"], *names_in(phase["phases"]))]


def test_a_recompile_names_its_dimension_and_its_step(record, level):
    delay = Delay(0.2)
    compiled = torch.compile(scaled, dynamic=False, backend=lambda graph, _: delay() or graph)
    with record(level=level) as run:
        for step in range(12):
            compiled(torch.ones(2, 5 if step < 7 else 9))
            run.step()
    first, second = run.report("compiles").rows
    assert (first["function"], first["reason"], first["error"]) == ("scaled", "", "")
    assert second["step"] == 7
    assert "size mismatch at index 1" in second["reason"]
    assert second["dynamic_dimensions"] == [{"input": "x", "dimension": 1}]
    assert first["total_ns"] + second["total_ns"] > delay.ns
    assert any("backend" in name or "user_compiler" in name for name in names_in(first["phases"]))
    steps = run.report("steps").rows
    assert steps[7]["compile_ns"] >= second["total_ns"]


def test_the_compilers_own_calls_and_time_are_not_the_models(record, timed):
    delay = Delay(0.2)
    model = torch.compile(mlp(), backend=lambda graph, _: delay() or graph)
    with timed(delay) as timer, record() as run:
        model(torch.ones(2, 4))
    assert calls(run)["aten::addmm"] == 2
    compile_ns = sum(row["total_ns"] for row in run.report("compiles").rows)
    assert compile_ns > delay.ns
    assert modules(run)[""]["forward_ns"] < timer.ns - 0.999 * compile_ns
    assert run.report().steps == 1


def test_a_graph_break_is_listed(record):
    def broken(x):
        x = x + 1
        print("halfway")
        return x * 2

    with record() as run:
        torch.compile(broken, backend="eager")(torch.ones(2))
    first, resumed = run.report("compiles").rows
    line = f"{__file__}:{broken.__code__.co_firstlineno + 2}"
    assert first["graph_breaks"][0].startswith(line)
    assert "print" in first["graph_breaks"][0]
    (cost,) = first["graph_break_costs"]
    assert (cost["source"], cost["step_ns"] > 0) == (line, True)
    assert "resume_in_broken" in resumed["function"]
    text = str(run.report("compiles"))
    assert "\n    Explanation: " in text
    assert "\\x0a" not in text


def test_a_break_that_dynamo_cannot_resume_from_has_a_reason(record):
    class Holder:
        @property
        def value(self):
            print("halfway")
            return 2

    def stops(x, holder):
        x = x.sin() + 1
        return x * holder.value

    with record() as run:
        torch.compile(stops, backend="eager")(torch.ones(2), Holder())
    row = run.report("compiles").rows[0]
    assert row["graph_breaks"][0].endswith("so the rest of the function runs eagerly")


def test_a_compilation_that_throws_keeps_its_time_and_error(record):
    delay = Delay(0.1)

    def backend(*_):
        delay()
        raise ValueError("out of cheese")

    with record() as run:
        with pytest.raises(Exception, match="out of cheese"):
            torch.compile(scaled, backend=backend)(torch.ones(2))
        torch.ones(1).cos()
    (row,) = run.report("compiles").rows
    assert "out of cheese" in row["error"]
    assert row["total_ns"] > delay.ns
    assert calls(run)["aten::cos"] == 1


def test_inductor_under_run_and_a_death_while_compiling():
    name = script("""\
        import os, torch

        @torch.compile
        def activation(x):
            return x.sin() * x

        activation(torch.ones(8, requires_grad=True)).sum().backward()
        torch.compile(lambda x: x + 1, backend=lambda *_: os._exit(0))(torch.ones(1))
    """)
    assert cli("run", "-o", "trace", name).returncode == 0
    report = cli_json("trace", "--view", "compiles")
    rows = {row["function"]: row for row in report["rows"]}
    assert any(
        "inductor" in name or "compile_fx" in name or "aot" in name.lower()
        for name in names_in(rows["activation"]["phases"])
    )
    assert sum(row["total_ns"] for row in report["rows"]) < report["wall_ns"]
    assert "had not finished" in report["rows"][-1]["error"]
    assert any("compiling" in warning for warning in report["warnings"])
