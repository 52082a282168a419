"""What the samples of Python answer. A planted delay is compared with the test's own clock."""

import gc
import json
import os
import subprocess
import threading
import time
from types import SimpleNamespace

import opscope
import pytest
import torch
from support import (
    OUTSIDE,
    Delay,
    Samples,
    Slow,
    alarms,
    calls,
    cli,
    mlp,
    modules,
    one_line,
    python_rows,
    script,
    train,
    train_on,
)

pytestmark = pytest.mark.any_torch


def spin(seconds):
    start = time.perf_counter_ns()
    while time.perf_counter_ns() < start + seconds * 1e9:
        pass
    return time.perf_counter_ns() - start


def batches_for(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        yield torch.ones(4)


@pytest.fixture(scope="module")
def planted(tmp_path_factory, timed):
    spent = SimpleNamespace(tokenise=0, upload=Delay(0.004), lookup=Delay(0.004), saves=Delay(0.25))
    steps = iter(range(1, 301))

    def tokenise():
        spent.tokenise += spin(0.008)

    def upload():
        spent.upload()

    def lookup():
        spent.lookup()

    def save_checkpoint():
        spent.saves()

    def after_step():
        tokenise()
        upload()
        if next(steps) == 150:
            save_checkpoint()

    # At this rate a fifth of the shortest delay is over five standard errors of its samples.
    with opscope.profile(tmp_path_factory.mktemp("planted") / "trace", python_rate=600) as run:
        train(torch.nn.Sequential(mlp(), Slow(lookup)), 300, after_step)
    return run, spent


def test_planted_delays_are_found_within_a_fifth(planted):
    run, spent = planted
    rows = python_rows(run)
    for name, ns, status in [
        ("tokenise", spent.tokenise, "running_ns"),
        ("upload", spent.upload.ns, "blocked_ns"),
        ("lookup", spent.lookup.ns, "blocked_ns"),
    ]:
        assert rows[name]["total_ns"] == pytest.approx(ns, rel=0.2)
        assert rows[name][status] > 0.7 * rows[name]["total_ns"]
        assert rows[name]["samples"] > 100
    assert rows["spin"]["source"] == f"{__file__}:{spin.__code__.co_firstlineno}"
    assert rows["spin"]["depth"] == rows["tokenise"]["depth"] + 1
    assert rows["tokenise"]["self_ns"] < rows["spin"]["self_ns"] / 10


def test_libraries_fold_into_their_caller_unless_asked_for(planted):
    run, _ = planted
    folded, whole = python_rows(run), python_rows(run, libraries=True)
    assert "_call_impl" not in folded
    assert whole["_call_impl"]["library"]
    assert whole["train"]["total_ns"] == folded["train"]["total_ns"]
    assert whole["train"]["self_ns"] < folded["train"]["self_ns"]
    assert "Module._call_impl" in cli("report", run.path, "--view", "python", "--libraries").stdout


def test_steps_and_module_apply(planted):
    run, spent = planted
    assert "save_checkpoint" not in python_rows(run, steps=":150")
    one_step = python_rows(run, steps="150:151")
    assert one_step["save_checkpoint"]["total_ns"] == pytest.approx(spent.saves.ns, rel=0.2)
    inside = python_rows(run, module="1")
    assert "tokenise" not in inside
    assert inside["train"]["total_ns"] == pytest.approx(modules(run)["1"]["forward_ns"], rel=0.1)


def test_other_time_is_named_in_every_view(planted):
    run, _ = planted
    steps = run.report("steps")
    assert steps.rows[150]["cause"].endswith(".save_checkpoint")
    assert steps.rows[150]["other_function"] == steps.rows[150]["cause"]
    assert "Of other: " in str(steps)
    assert modules(run)[OUTSIDE]["function"] == "spin"
    found = [row for row in run.report().rows if row["kind"] == "python"]
    assert found[0]["finding"].count(".tokenise (test_python_view.py:") == 1
    assert found[0]["alarm"]


def test_every_export_has_the_samples(planted):
    run, spent = planted
    lines = [line.rsplit(" ", 1) for line in run.export("t.folded").read_text().splitlines()]
    folded = [
        ([frame.split(" (")[0].rpartition(".")[2] for frame in stack.split(";")], int(ns))
        for stack, ns in lines
    ]

    def time_in(path):
        return sum(ns for frames, ns in folded if f";{path};" in ";".join(["", *frames, ""]))

    assert time_in("train;Sequential;1;lookup") == pytest.approx(spent.lookup.ns, rel=0.2)
    exact = {row["name"]: row["total_ns"] for row in run.report("ops").rows}["aten::addmm"]
    assert time_in("aten::addmm") == exact
    assert time_in("train;Sequential") > 0.8 * modules(run)[""]["forward_ns"]

    query = "SELECT sum(duration_ns) AS ns FROM samples WHERE module = '1' AND status = 'blocked'"
    blocked = run.sql(query + " AND stack LIKE '%lookup (%'")[0]["ns"]
    assert blocked == pytest.approx(python_rows(run)["lookup"]["blocked_ns"], rel=0.2)

    again = opscope.load(run.export("t.json"))
    for view in ("python", "summary", "steps"):
        assert again.report(view).rows == run.report(view).rows


def decode_jpeg():
    spin(0.004)


def resize():
    spin(0.0005)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_slow_loader_is_named(record, workers):
    samples = Samples(200, lambda _: (decode_jpeg(), resize()))
    with record() as run:
        train_on(mlp(), torch.utils.data.DataLoader(samples, 4, num_workers=workers))
    finding = alarms(run)["data"]["finding"]
    assert ("While loading, the workers spend" if workers else "Loading spends") in finding
    assert "called from decode_jpeg (test_python_view.py:" in finding.split(";")[0]


def test_a_thread_that_holds_the_gil_is_named(record):
    def augment():
        while not done.is_set():
            sum(range(100_000))

    done = threading.Event()
    with record() as run:
        (thread := threading.Thread(target=augment, name="prefetcher")).start()
        train_on(Slow(Delay(0.001)), batches_for(1.5))  # Each sleep hands the GIL over.
        done.set()
        thread.join()
    finding = alarms(run)["gil"]
    assert "the thread prefetcher held it" in finding["finding"]
    assert finding["subject"].endswith("augment")
    row = python_rows(run)["train_on"]
    assert row["gil_ns"] > row["total_ns"] / 3


def test_threads_that_do_not_hold_the_gil_are_not_blamed(record):
    def multiply():
        while not done.is_set():
            matrix @ matrix

    done, matrix = threading.Event(), torch.ones(800, 800)
    with record() as run:
        (thread := threading.Thread(target=multiply)).start()
        train(Slow(Delay(0.01)), 50)
        done.set()
        thread.join()
    assert "gil" not in alarms(run)
    assert python_rows(run)["multiply"]["running_ns"] > 0.3e9


@pytest.mark.parametrize("cause", ["other processes", "threads"])
def test_contention_comes_before_any_module(record, cause):
    def multiply():
        while not done.is_set():
            matrix @ matrix

    def tick():
        while not done.wait(0.1):
            pass

    done, matrix, cores = threading.Event(), torch.ones(800, 800), os.sched_getaffinity(0)
    threading.Thread(target=tick).start()  # It keeps every core, and does not count.
    os.sched_setaffinity(0, {min(cores)})
    threads = [threading.Thread(target=multiply) for _ in range(2 * (cause == "threads"))]
    others = [
        subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in range(2 - len(threads))
    ]
    try:
        with record() as run:
            for thread in threads:
                thread.start()
            before = time.monotonic() - time.process_time()
            # The scheduler's figures, which come twice a second, cover only a part of this.
            train_on(Slow(lambda: matrix @ matrix), batches_for(1.4))
            seconds_without_the_core = time.monotonic() - time.process_time() - before
    finally:
        done.set()
        os.sched_setaffinity(0, cores)
        for other in others:
            other.kill()
            other.wait()
    first = run.report().rows[0]
    assert (first["kind"], first["alarm"]) == ("contention", True)
    assert first["share"] > 0.5
    if cause == "threads" and seconds_without_the_core > 0.1:
        pytest.skip("Other processes used the core too, so both causes are right.")
    assert first["subject"] == cause


def test_start_up_is_divided_into_imports_and_functions():
    script("import time; time.sleep(0.5)", name="vocabulary.py")
    source = """
        import time, vocabulary, torch
        def load_weights():
            time.sleep(0.5)
        load_weights()
        model = torch.nn.Linear(2, 2).requires_grad_(False)
        for _ in range(5):
            model(torch.ones(2))
    """
    assert cli("run", "-o", "trace", script(source)).returncode == 0
    facts = opscope.load("trace").report().facts
    parts = {part["function"]: part["total_ns"] for part in facts["start_up_functions"]}
    assert {"import torch", "import vocabulary", "load_weights"} <= set(parts)
    assert calls(opscope.load("trace")).get("aten::ones") == 5
    assert calls(opscope.load("trace"))["aten::empty"] == 5 + 2  # And the layer's parameters.
    assert sum(parts.values()) <= facts["start_up_ns"] + len(parts)


def test_a_script_without_torch_gets_a_report():
    source = """
        import json, sys, time
        def encode():
            end = time.monotonic() + 0.6
            while time.monotonic() < end:
                json.dumps(list(range(10_000)))
        def main():
            encode()
            time.sleep(0.2)
        main()
        print(json.dumps("torch" in sys.modules))
    """
    result = cli("run", "-o", "trace", script(source))
    assert (result.returncode, json.loads(result.stdout)) == (0, False)
    assert "is Python in encode (train.py:3), called from main (train.py:7)" in one_line(
        result.stderr
    )
    assert result.stderr.endswith("opscope report trace --view python\n")
    summary = opscope.load("trace").report()
    assert [row["function"] for row in summary.tables["functions"][:2]] == ["encode", "main"]
    assert summary.warnings == []


def test_an_installed_package_that_is_run_counts_as_the_users(tmp_path):
    package = tmp_path / "site-packages" / "trainer"
    package.mkdir(parents=True)
    script("import time\ndef work():\n time.sleep(0.3)\nwork()", name=package / "__main__.py")
    cli("run", "-o", "trace", "-m", "trainer", env={"PYTHONPATH": str(package.parent)})
    assert python_rows(opscope.load("trace"))["work"]["blocked_ns"] > 0.1e9


def test_a_collection_is_not_named_after_the_function_that_it_interrupts(record):
    model = Slow(gc.collect).requires_grad_(False)
    kept = [[] for _ in range(2_000_000)]
    with record(python_rate=1000) as run:
        for _ in range(8):
            model(torch.ones(4))
    del kept
    assert modules(run, steps="1:")[OUTSIDE]["function"] == "garbage collection"
    assert "% in garbage collection (of" in str(run.report("modules", steps="1:"))
