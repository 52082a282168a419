"""FLOPs that are right or absent, bytes, and the limits that they are set against."""

import random
from functools import partial

import opscope
import pytest
import torch
from support import cli, cli_json
from torch import nn
from torch.autograd import forward_ad
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode
from traces import needs_shared, public, rows, span, text_of, write

PEAKS = {"peak_tflops": 1, "peak_bandwidth": 100}


def flops_of(record, work):
    with record(level="shapes") as run:
        work()
    totals = [
        sum(row["flops"] or 0 for row in run.report(view, **PEAKS).rows)
        for view in ("calls", "ops", "roofline")
    ]
    assert len(set(totals)) == 1
    return totals[0]


def roofline(recording, **query):
    return {row["name"]: row for row in recording.report("roofline", **query).rows}


def with_autocast(function, *arguments):
    with torch.autocast("cpu"):
        return function(*arguments)


def with_tangent(x, weight):
    with forward_ad.dual_level():
        return torch.mm(forward_ad.make_dual(x, x), weight)


ONES = torch.ones
WRAPPED_PRODUCTS = {
    "vmap of linear": lambda: torch.vmap(nn.Linear(32, 16))(ONES(50, 32)),
    "vmap of addmm": lambda: torch.vmap(nn.Linear(8, 4))(ONES(5, 3, 8)),
    "vmap of mm": lambda: torch.vmap(torch.mm)(ONES(5, 3, 4), ONES(5, 4, 6)),
    "vmap twice": lambda: torch.vmap(torch.vmap(torch.bmm))(
        ONES(2, 3, 4, 5, 6), ONES(2, 3, 4, 6, 7)
    ),
    "vmap of convolution": lambda: torch.vmap(nn.Conv2d(3, 4, 3))(ONES(5, 2, 3, 8, 8)),
    "vmap of grad": lambda: torch.vmap(
        torch.func.grad(lambda w, x: (x @ w).square().sum()), (None, 0)
    )(ONES(8, 4), ONES(5, 3, 8)),
    "jvp": lambda: torch.func.jvp(torch.mm, (ONES(3, 4), ONES(4, 5)), (ONES(3, 4), ONES(4, 5))),
    "dual tensors": lambda: with_tangent(ONES(3, 4), ONES(4, 5)),
    "autocast": lambda: with_autocast(torch.mm, ONES(3, 4), ONES(4, 5)),
}


@pytest.mark.parametrize("name", WRAPPED_PRODUCTS)
def test_a_product_under_a_transform_has_torchs_count(record, name):
    with FlopCounterMode(display=False) as counter:
        WRAPPED_PRODUCTS[name]()
    assert flops_of(record, WRAPPED_PRODUCTS[name]) == counter.get_total_flops() > 0


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc])
def test_a_sparse_or_complex_product_has_none(record, layout):
    sparse, dense = torch.eye(8).to_sparse(layout=layout), ONES(8, 8)

    def multiply():
        for left, right in ((sparse, dense), (dense, sparse), (sparse, sparse)):
            torch.mm(left, right)
        torch.addmm(dense, sparse, dense)
        torch.mm(dense * 1j, dense * 1j)

    assert flops_of(record, multiply) == 0


@pytest.mark.parametrize(
    "options", [{}, {"num_layers": 2, "bidirectional": True, "batch_first": True}]
)
def test_an_lstm_has_the_flops_of_its_gates_written_out(record, options):
    layer, x = nn.LSTM(16, 32, **options), ONES(10, 4, 16, requires_grad=True)
    with FlopCounterMode(display=False) as counter, torch.backends.mkldnn.flags(enabled=False):
        layer(x)
    assert flops_of(record, lambda: layer(x)) == counter.get_total_flops()
    assert flops_of(record, lambda: layer(x)[0].sum().backward()) == 3 * counter.get_total_flops()


def test_bytes_are_those_of_the_real_inputs_and_results(record):
    draw = random.Random(0).randint
    for _ in range(8):
        dtype = (torch.float32, torch.float64)[draw(0, 1)]
        n, m, k = draw(2, 9), draw(2, 9), draw(2, 9)
        image = ONES(n, 2 * m, 9, draw(5, 9), dtype=dtype)
        options = {"stride": draw(1, 2), "padding": draw(0, 1), "dilation": draw(1, 2), "groups": 2}
        calls = [
            ("mm", torch.mm, [(n, m), (m, k)]),
            ("addmm", torch.addmm, [(k,), (n, m), (m, k)]),
            ("bmm", torch.bmm, [(3, n, m), (3, m, k)]),
            ("mul", torch.mul, [(n, 1, k), (m, 1)]),
            ("cat", lambda *it: torch.cat(it), [(n, k), (m, k)]),
            ("tanh", torch.tanh, [(n, m)]),
            (
                "convolution",
                partial(functional.conv2d, **options),
                [image.shape, (2 * k, m, 3, 3)],
            ),
            (
                "convolution",
                partial(functional.conv_transpose2d, **options),
                [image.shape, (2 * m, k, 3, 3)],
            ),
        ]
        for name, function, shapes in calls:
            inputs = [ONES(shape, dtype=dtype) for shape in shapes]
            with record(level="shapes") as run:
                result = function(*inputs)
            expected = sum(it.nbytes for it in (*inputs, result))
            assert roofline(run, **PEAKS)[f"aten::{name}"]["bytes"] == expected, (name, shapes)


def test_an_elementwise_operator_under_vmap_counts_its_real_sizes_once(record):
    x = ONES(50, 32)
    with record(level="shapes") as run:
        torch.vmap(torch.tanh)(x)
    assert roofline(run, **PEAKS)["aten::tanh"]["bytes"] == 2 * x.nbytes


def described(name, ts, dur, *shapes):
    return span(name, ts, dur, **{"Input Dims": shapes, "Input type": ["float"] * len(shapes)})


def test_each_row_has_its_bound_its_share_of_the_limit_and_its_excess():
    path = write(
        [
            described("aten::mm", 0, 8000, [1000, 1000], [1000, 1000]),  # 2 GFLOP need 2 ms.
            described("aten::tanh", 9000, 160, [1000, 1000]),  # 8 MB need 80 µs.
            described("aten::neg", 9500, 3, [4]),
            described("custom::work", 9600, 50, [4]),
        ]
    )
    found = roofline(opscope.load(path), **PEAKS)
    assert {name: (row["bound"], row["excess_ns"]) for name, row in found.items()} == {
        "aten::mm": ("compute", 6_000_000),
        "aten::tanh": ("memory", 80_000),
        "aten::neg": ("dispatch", 3000),
        "custom::work": (None, None),
    }
    assert found["aten::mm"]["attainable_share"] == pytest.approx(0.25)
    assert found["aten::mm"]["intensity"] == pytest.approx(2e9 / 12e6)
    flags = ("--view", "roofline", "--peak-tflops", "1", "--peak-bandwidth", "100")
    assert cli_json(path, *flags)["rows"] == list(found.values())


@pytest.mark.parametrize("peak", ["0", "-1", "nan", "inf", "fast"])
def test_a_peak_must_be_a_positive_number(peak):
    path = write([described("aten::mm", 0, 10, [2, 2], [2, 2])])
    result = cli("report", path, "--view", "roofline", f"--peak-tflops={peak}")
    assert result.returncode == 2 and "peak" in result.stderr


def test_a_gpu_that_is_not_listed_has_no_limit_and_says_so():
    events = [
        described("aten::mm", 0, 10, [2, 2], [2, 2]),
        span("cudaLaunchKernel", 1, 1, "cuda_runtime", correlation=1),
        span("gemm", 20, 500, "kernel", 1, 0, device=0, stream=1, correlation=1),
    ]
    path = write(text_of(events, deviceProperties=[{"name": "NVIDIA A100-SXM4-40GB MIG 1g.5gb"}]))
    table = opscope.load(path).report("roofline")
    assert (table.rows[0]["flops"], table.rows[0]["excess_ns"]) == (16, None)
    assert "--peak-tflops" in table.warnings[0]


def test_a_cpus_peaks_are_measured_once_and_give_the_utilization(record, tmp_path):
    model = nn.Sequential(nn.Linear(256, 256, bias=False))
    with record(level="shapes") as run, torch.no_grad():
        for _ in range(6):
            model(ONES(256, 256))
    env = {"OPSCOPE_CACHE": str(tmp_path / "cache")}
    assert "(measured)" in cli("report", run.path, "--view", "roofline", env=env).stdout
    (kept,) = (tmp_path / "cache").glob("peak-flops-*")
    assert 1e9 < int(kept.read_text().split()[0]) < 1e12  # Any one core of today.
    kept.write_text("123000000000 flops")
    assert "peak of 123 GFLOP/s" in cli("report", run.path, env=env).stdout
    facts = run.report(peak_tflops=1).facts
    assert facts["flop_utilization"] == pytest.approx(
        2 * 256**3 / facts["steady_step_ns"] / 1e3, 1e-3
    )
    modules = run.report("roofline", **PEAKS).tables["modules"]
    assert {row["name"]: row["flops"] for row in modules} == dict.fromkeys(
        ("Sequential", "0"), 12 * 256**3
    )


@pytest.mark.parametrize(
    ("other", "has_peaks"),
    [
        ({}, True),
        ({"model": ""}, True),  # As in the first traces that named their CPU.
        ({"model": "AuthenticAMD 15 4"}, False),
        ({"name": "Opteron", "model": ""}, False),
        ({"name": "", "model": "0x41 0xd03"}, False),
    ],
)
def test_only_a_trace_of_this_cpu_gets_its_peaks(record, monkeypatch, other, has_peaks):
    for key, value in other.items():
        monkeypatch.setattr(opscope._core, f"processor_{key}", partial(str, value))
    with record(level="shapes") as run:
        nn.Linear(8, 8)(ONES(8, 8))
    for trace in (run, opscope.load(run.export("trace.json"))):
        table = trace.report("roofline")
        assert (table.facts["peak_bytes_per_s"] is not None) == has_peaks
        assert any("is not known" in it for it in table.warnings) != has_peaks


def test_without_shapes_it_says_what_to_record(record):
    with record() as run:
        ONES(2, 2) @ ONES(2, 2)
    assert "--level shapes" in run.report("roofline").warnings[0]
    assert run.report().facts["flop_utilization"] is None


# Sums over the reports that AMD publishes beside these traces in TraceLens (171dd747). It counts a
# FLOP for adding a bias, and both gradients of a first convolution, whose input needs none.
BIAS_FLOPS = 141 * (17 * 512 + 4 * 2048 + 4 * 512 + 30522)
STEM_FLOPS = 3 * 2 * 10 * 64 * 112 * 112 * 3 * 7 * 7
STEM_BYTES = 3 * 2 * (10 * 3 * 224 * 224 + 10 * 64 * 112 * 112 + 64 * 3 * 7 * 7)
TRACELENS = [
    ("tl_h100_bert", "addmm", 8_036_168_946 - BIAS_FLOPS, 76_479_576),
    ("tl_h100_bert", "_scaled_dot_product_flash_attention", 162_865_152, 2_310_144),
    ("tl_h100_bert", "add", None, 3_898_368),
    ("tl_mi300_resnet_ckpt", "mm", 61_440_000, 6_325_440),
    ("tl_mi300_resnet_ckpt", "convolution", 210_546_524_160, 636_710_016),
    (
        "tl_mi300_resnet_ckpt",
        "convolution_backward",
        217_627_361_280 - STEM_FLOPS,
        693_967_104 - STEM_BYTES,
    ),
    ("tl_mi300_resnet_ckpt", "threshold_backward", None, 415_457_280),
    ("tl_mi300_resnet_ckpt", "clamp_min_", None, 457_605_120),
    ("tl_compile_triton", "mm", 4_398_046_511_104, 3_221_225_472),
    ("tl_compile_triton", "_scaled_dot_product_flash_attention", 1_099_511_627_776, 536_870_912),
]


@needs_shared
@pytest.mark.parametrize(("trace", "name", "flops", "moved"), TRACELENS)
def test_flops_and_bytes_are_those_that_tracelens_publishes(trace, name, flops, moved):
    (row,) = (row for row in rows(public(trace), "roofline") if row["name"] == f"aten::{name}")
    assert (row["flops"], row["bytes"]) == (flops, moved)
    assert 0 < row["attainable_share"] < 1


@needs_shared
def test_the_summary_gives_flash_attentions_kernel_its_flops():
    lines = str(opscope.load(public("tl_h100_bert")).report()).splitlines()
    assert "163 MFLOP" in next(
        it for it in lines if it.startswith("aten::_flash_attention_forward")
    )
