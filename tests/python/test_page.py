"""The HTML report, in Chromium."""

import json
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import opscope
import pytest
import torch
from exporting import AWKWARD, gpu_job, loopback_only, public_trace
from kinds_support import LanguageModel, generate
from playwright.sync_api import expect, sync_playwright
from support import REPOSITORY, Delay, Slow, check, cli, train

pytestmark = pytest.mark.any_torch

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not (shutil.which("chromium") and shutil.which("ip")):
        install = REPOSITORY / "scripts/install_packages.sh"
        subprocess.run([install, "chromium", "iproute2"], check=True)
    if not loopback_only():
        pytest.skip("Chromium probes for an outside route, and no network namespace can confine it")
    launcher = tmp_path_factory.mktemp("browser") / "chromium"
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join([*loopback_only(), "chromium"])} "$@"\n')
    launcher.chmod(0o755)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=launcher,
            args=["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"],
        )


@pytest.fixture
def visit(browser):
    """Opens a page. The test fails on any console message, script error or request."""
    contexts, complaints = [], []

    def visit(path, **options):
        url = Path(path).absolute().as_uri()
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.on("request", lambda it: it.url == url or complaints.append(it.url))
        page.goto(url)
        assert complaints == []
        return page

    yield visit
    for context in contexts:
        context.close()
    assert complaints == []


def sections(page):
    return page.locator("section h2").all_inner_texts()


def column(page, section, number=1):
    return page.locator(f"#{section} table").first.locator(f"tr:not(.lines) td:nth-child({number})")


def pixels(canvas):
    """Once what is due has been drawn."""
    return canvas.evaluate("it => new Promise(requestAnimationFrame).then(() => it.toDataURL())")


STALLS = """
import sys, opscope, torch
from support import Slow, mlp, train
from virtual_time import clock
calls = iter(range(30))
model = torch.nn.Sequential(mlp(), Slow(lambda: clock.advance(0.3 if next(calls) == 20 else 0.002)))
model[0][0].register_forward_hook(clock.taking(1e-4))
with opscope.profile(sys.argv[1], level="shapes", memory=True):
    train(model, 30)
"""


@pytest.fixture(scope="module")
def stalled(virtual_clock, tmp_path_factory):
    """Thirty steps, of which the twentieth stalls in the module `1`."""
    trace = tmp_path_factory.mktemp("stalled") / "trace"
    check(sys.executable, "-c", STALLS, trace, env=virtual_clock)
    return opscope.load(trace)


def test_findings_come_first_and_lead_to_their_evidence(stalled, visit):
    page = visit(stalled.export("report.html"))
    assert sections(page) == [
        "Findings",
        "Steps",
        "Modules",
        "Operators",
        "Call sites",
        "Roofline",
        "Memory",
    ]
    findings = stalled.report().rows
    assert page.locator(".finding").all_inner_texts() == [row["finding"] for row in findings]
    subjects = [(row["view"], row["subject"]) for row in findings]
    links = page.locator(".findings a")
    links.nth(subjects.index(("steps", "20"))).click()
    expect(page.locator("#steps .details")).to_contain_text("Step 20:")
    expect(page.locator("#steps .details")).to_contain_text("slow because of 1")
    expect(page.locator("#steps h2")).to_be_in_viewport()
    links.nth(subjects.index(("modules", "1"))).click()
    expect(page.locator("#modules .details h3").first).to_have_text("1")
    page.locator("#modules .details").get_by_role("button", name="Show more").last.click()
    details = page.locator("#modules .details").inner_text()
    assert "aten::mul" in details and "float32[2, 4]" in details and "support.py:" in details
    assert "aten::addmm" not in details


def test_the_kinds_of_work_are_shown_with_the_times_of_generation(record, visit):
    model = LanguageModel().eval()
    with record() as run:
        for _ in range(3):
            generate(model, 9, 5)
    page = visit(run.export("report.html"))
    rows = run.report().tables["kinds"]
    assert column(page, "findings").all_inner_texts() == [row["kind"] for row in rows]
    assert sorted(column(page, "findings", 2).all_inner_texts()) == ["12", "2"]
    expect(page.locator("#findings")).to_contain_text("Time to the first token")
    expect(page.locator("#steps .details")).to_contain_text("the median of ")


def test_a_finding_leads_to_its_function_in_the_flame_graph(record, visit):
    def tokenise():
        time.sleep(0.02)

    tokenise.__code__ = tokenise.__code__.replace(co_filename=f"/{AWKWARD}.py")
    with record() as run:
        train(Slow(Delay(0.01)), 15, tokenise)
    page = visit(run.export("report.html"))
    graph = page.locator("#python .icicle")
    expect(graph.get_by_role("button", name="Slow, time").first).to_be_visible()
    page.locator("#findings li", has_text="is Python in").first.get_by_role("link").click()
    expect(graph.locator("[aria-current]")).to_contain_text("tokenise")
    page.get_by_text("Every function as a table").click()
    expect(page.locator("#python table")).to_contain_text("Running")
    assert page.evaluate("window.ran") is None


def test_everything_works_by_keyboard(stalled, visit):
    page = visit(stalled.export("report.html"))
    press = page.keyboard.press
    page.get_by_role("slider").focus()
    for key, step in ("End", 29), ("ArrowLeft", 28), ("Home", 0):
        press(key)
        expect(page.locator("#steps .details h3")).to_contain_text(f"Step {step}:")

    timeline = page.locator(".timeline canvas")
    whole = pixels(timeline)
    page.get_by_label("Find in this step").fill("ATEN::LINEAR")
    expect(page.locator("#steps .details")).to_contain_text("2 found")
    press("Enter")
    expect(page.locator("#steps .readout")).to_contain_text("aten::linear · operator")
    page.get_by_label("Find in this step").fill("")
    timeline.focus()
    press("ArrowUp")
    expect(page.locator("#steps .readout")).to_contain_text("0.0 · module")
    press("0")
    fitted = page.locator(".range").inner_text(), pixels(timeline)
    press("+")
    assert page.locator(".range").inner_text() != fitted[0]
    assert len({whole, fitted[1], pixels(timeline)}) == 3

    page.locator(".icicle.forward [tabindex='0']").focus()
    for key in "ArrowDown", "Enter":
        press(key)
    expect(page.locator("#modules .details h3").first).to_have_text("0")
    zoomed = page.locator(".icicle.forward [aria-current]")
    expect(zoomed).to_be_focused()
    assert zoomed.bounding_box()["width"] == page.locator(".icicle.forward").bounding_box()["width"]
    press("Escape")
    expect(page.locator("#modules .details h3").first).to_have_text("Sequential")


def test_the_mouse_chooses_zooms_and_pans(stalled, visit):
    page = visit(stalled.export("report.html"))
    bars = page.get_by_role("slider")
    axis_px, width = 54, bars.bounding_box()["width"]
    bars.click(position={"x": axis_px + (width - axis_px) * 20.5 / 30, "y": 100})
    expect(page.locator("#steps .details h3")).to_contain_text("Step 20:")
    timeline = page.locator(".timeline canvas")
    whole = page.locator(".range").inner_text()
    timeline.click(position={"x": width / 2, "y": 66})  # The second row of the first track.
    expect(page.locator("#steps .readout")).to_contain_text("1 · module")
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    expect(page.locator(".range")).not_to_have_text(whole)
    page.keyboard.up("Control")
    zoomed = pixels(timeline)
    page.mouse.down()
    page.mouse.move(100, 100)
    page.mouse.up()
    assert pixels(timeline) != zoomed
    page.get_by_role("button", name="Fit").click()
    expect(page.locator(".range")).to_have_text(whole)


def test_a_finding_shows_its_fix_and_saving_and_the_roofline_its_products(record, visit):
    model = torch.nn.Linear(256, 256).double()
    with record(level="shapes") as run:
        for _ in range(8):
            model(torch.ones(256, 256).double()).sum().backward()
    (finding,) = (row for row in run.report().rows if row["kind"] == "double_precision")
    page = visit(run.export("report.html"))
    shown = page.locator(".findings li", has_text="float64")
    expect(shown.locator(".fix")).to_have_text(finding["fix"])
    expect(shown).to_contain_text(finding["source"])
    expect(shown.locator(".saving")).to_contain_text(f"a step, {finding['share']:.1%}")
    assert "aten::addmm" in column(page, "roofline").all_inner_texts()
    dot_pixels = """canvas => new Promise(requestAnimationFrame).then(() => {
        const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        return data.filter((alpha, at) => at % 4 == 3 && Math.abs(alpha - 0.7 * 255) < 1).length;
    })"""
    assert page.locator("#roofline canvas").evaluate(dot_pixels) > 100


def test_the_roofline_takes_the_peaks_that_are_given(record, visit):
    with record(level="shapes") as run:
        torch.nn.Linear(64, 64)(torch.ones(64, 64))
    run.export("api.html", peak_tflops=312, peak_bandwidth=1555)
    flags = ("--peak-tflops", "312", "--peak-bandwidth", "1555")
    assert cli("export", run.path, "-o", "cli.html", *flags).returncode == 0
    for path in ("api.html", "cli.html"):
        expect(visit(path).locator("#roofline")).to_contain_text(
            "312 TFLOP/s in float32, 1555 GB/s"
        )
    refused = cli("export", run.path, "-o", "refused.html", "--peak-tflops", "0")
    assert "a peak is a positive number" in refused.stderr
    assert not Path("refused.html").exists()


def test_the_timeline_names_modules_in_backward(stalled, visit):
    page = visit(stalled.export("report.html"))
    search = page.get_by_label("Find in this step")
    search.fill("Sequential")  # The model, in each direction.
    expect(page.locator("#steps .details")).to_contain_text("2 found")


def test_tables_sort_and_search(stalled, visit):
    page = visit(stalled.export("report.html"))
    rows = sorted(stalled.report("ops").rows, key=lambda row: -row["share"])
    assert column(page, "ops").all_inner_texts() == [row["name"] for row in rows[:12]]
    counts = sorted(row["calls"] for row in rows)
    for wanted in counts[::-1], counts:
        page.locator("#ops").get_by_role("button", name="Calls").press("Enter")
        assert column(page, "ops", 2).all_inner_texts() == [f"{n:,}" for n in wanted[:12]]
    page.get_by_label("Search operators").last.fill("RELU")
    assert set(column(page, "ops").all_inner_texts()) == {
        row["name"] for row in rows if "relu" in row["name"].lower()
    }


def test_it_fits_a_phone_and_follows_the_theme(stalled, visit):
    phone = {"width": 360, "height": 740}
    page = visit(stalled.export("report.html"), viewport=phone, color_scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    dark = pixels(page.get_by_role("slider"))
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 18, 24)")
    page.get_by_label("Use the light theme").click()
    expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 248)")
    assert pixels(page.get_by_role("slider")) != dark


def test_names_stay_text(record, visit):
    model = torch.nn.Sequential()
    model.add_module("<img src=x onerror=alert(1)>", torch.nn.Linear(4, 4))
    with record() as run, opscope.scope(AWKWARD), opscope.scope("__proto__"):
        train(model, 3)
    folder = run.path.rename("<b onclick=alert(1)>")
    page = visit(opscope.load(folder).export("report.html"))
    page.get_by_label("Search operators").last.fill("</script>")
    shown = AWKWARD.replace("\n", r"\x0a").replace("\x1b", r"\x1b")
    assert column(page, "ops").all_inner_texts() == [shown]
    expect(page.locator("h1")).to_have_text("<b onclick=alert(1)>")
    expect(page.locator(".icicle.forward button").last).to_have_text("<img src=x onerror=alert(1)>")
    assert page.locator("img").count() == 0 and page.locator("script").count() == 2
    assert page.evaluate("window.ran") is None


def test_an_imported_trace_shows_its_device(visit):
    assert (
        cli("export", public_trace("tl_mi300_resnet_ckpt.json.gz"), "-o", "r.html").returncode == 0
    )
    page = visit("r.html")
    assert {"Findings", "Modules", "Operators", "GPU", "Kernels"} <= set(sections(page))
    assert "Compilations" not in sections(page)
    on_cpu = page.locator(".icicles p").all_inner_texts()
    page.get_by_role("button", name="Device time").click()
    assert len({*on_cpu, *page.locator(".icicles p").all_inner_texts()}) == 4


def test_ranks_get_a_heat_map_and_streams_a_timeline(visit):
    for rank in range(3):
        gpu_job(f"job/{rank}.json", rank=rank, steps=4)
    assert cli("export", "job", "-o", "job.html").returncode == 0
    page = visit("job.html")
    assert column(page, "kernels").all_inner_texts() == ["gemm"]
    page.get_by_label("Find in this step").fill("gemm")
    expect(page.locator("#steps .details")).to_contain_text("3 found")
    page.locator("#ranks").get_by_role("button", name="Wall").first.click()
    page.locator("#ranks canvas").focus()
    for key in "ArrowDown", "ArrowDown", "ArrowDown", "ArrowRight":
        page.keyboard.press(key)
    expect(page.locator("#ranks .readout")).to_contain_text("Rank 2, step 1: Wall 1.00 ms")


def test_compilations_are_listed(record, visit):
    def double(x):
        return x * 2

    with record() as run:
        torch.compile(double, backend="eager")(torch.ones(3))
    page = visit(run.export("report.html"))
    expect(page.locator("#compiles")).to_contain_text("double")


def test_a_huge_recording_makes_a_small_page_that_says_what_it_holds(visit):
    """More steps and names than fit, and one step with more events than a timeline holds."""
    events, now = [], 0
    for step in range(7000):
        calls = {6951: 90_000, 6000: 500}.get(step, 3)
        head = {"ph": "X", "pid": 1, "tid": 1, "cat": "cpu_op", "dur": 1}
        events.append(head | {"cat": "user_annotation", "name": f"ProfilerStep#{step}"})
        events[-1] |= {"ts": now, "dur": 2 * calls + 1}
        events += [
            head | {"name": f"op {call} {'<' * 30}", "ts": now + 2 * call + 1}
            for call in range(calls)
        ]
        now += 2 * calls + 1
    Path("long.json").write_text(json.dumps({"traceEvents": events}))
    report = opscope.load("long.json").export("long.html")
    assert report.stat().st_size < 10_000_000
    page = visit(report)
    expect(page.locator("#steps")).to_contain_text("of the 7,000 steps: a typical one and the slow")
    expect(page.locator("#ops")).to_contain_text("To keep this file small")
    page.locator("#steps button", has_text="Step 6951").click()
    expect(page.locator("#steps .details")).to_contain_text("events are left out")
    page.locator("[role=slider]").press("End")
    expect(page.locator("#steps .details")).to_contain_text("--steps 699")


def test_a_recording_of_nothing_still_opens(record, visit):
    with record() as run:
        pass
    with pytest.warns(RuntimeWarning, match="No module or operator"):
        page = visit(run.export("report.html"))
    assert sections(page) == []
    expect(page.locator(".warnings")).to_contain_text("No module or operator was recorded")


def test_diff_writes_a_page(visit):
    before, after = gpu_job("a.json", steps=30), gpu_job("b.json", steps=30, slower_us=400)
    assert cli("diff", before, after, "-o", "diff.html").returncode == 0
    page = visit("diff.html")
    assert sections(page) == ["Changes", "Everything compared"]
    changes = page.locator(".changes b").all_inner_texts()
    assert changes[changes.index("aten::addmm") + 1] == "+400 µs"
