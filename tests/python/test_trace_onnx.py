"""Exports pass ONNX's checker, and match eager in onnxruntime."""

import opscope
import pytest
import torch
from opscope.tracing import GraphError
from torch import nn
from torch.nn import functional
from torch.utils._pytree import tree_leaves
from tracing_support import bert, decoder, gpt2, line_of, mlp, resnet18, swin

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


def run(*args):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession("model.onnx", options)
    feeds = {slot.name: x.numpy() for slot, x in zip(session.get_inputs(), args, strict=True)}
    return [torch.from_numpy(output) for output in session.run(None, feeds)]


def check(function, make_inputs, traced=None):
    (traced or opscope.trace(function)).graph_for(*make_inputs()).to_onnx("model.onnx")
    onnx.checker.check_model("model.onnx", full_check=True)
    args = make_inputs()
    torch.testing.assert_close(run(*args), tree_leaves(function(*args)), rtol=1e-4, atol=1e-5)


def sequences():
    return [torch.randn(2, 5, 8)]


def tokens():
    return torch.randint(256, (2, 8))


@pytest.mark.parametrize(
    ("make", "make_inputs"),
    [
        (mlp, lambda: [torch.randn(3, 128)]),
        (lambda: resnet18((64, 128, 256, 512)), lambda: [torch.randn(1, 3, 64, 64)]),
        (bert, lambda: [tokens()]),
        (bert, lambda: [tokens(), (torch.arange(8) < torch.randint(2, 7, (2, 1))).long()]),
        (gpt2, lambda: [tokens()]),
        (lambda: gpt2(attn_implementation="eager"), lambda: [tokens()]),
        (lambda: decoder("Mixtral", use_cache=False), lambda: [tokens()]),
        (swin, lambda: [torch.randn(2, 3, 32, 32)]),
        (lambda: nn.LSTM(8, 6, 2, batch_first=True, bidirectional=True), sequences),
        (lambda: nn.LSTM(8, 6, bias=False), sequences),
        (lambda: nn.LSTM(8, 6, proj_size=4), sequences),
        (lambda: nn.GRU(8, 6, 2, bidirectional=True), sequences),
        (lambda: nn.RNN(8, 6, 2), sequences),
    ],
    ids=[
        *("mlp", "resnet18", "bert", "bert with a mask", "gpt2", "gpt2 with plain attention"),
        *("mixtral", "swin", "lstm", "lstm without biases", "lstm with a projection", "gru", "rnn"),
    ],
)
def test_models(make, make_inputs):
    model = make().eval()
    for name, buffer in model.named_buffers():
        if "running" in name:
            buffer.uniform_(0.5, 1.5)
    check(model, make_inputs)


def arithmetic(x):
    y = x.abs() + 1
    return [
        *(
            f(y)
            for f in (torch.log, torch.sqrt, torch.rsqrt, torch.reciprocal, torch.floor, torch.ceil)
        ),
        *(f(x) for f in (torch.neg, torch.sigmoid, torch.exp, torch.erf, torch.sin, torch.cos)),
        *(
            getattr(functional, f)(x)
            for f in ("silu", "relu6", "leaky_relu", "hardswish", "hardsigmoid")
        ),
        functional.gelu(x, approximate="tanh") - x.clamp(max=0.5) / y,
        torch.sub(1 - x, 2**y, alpha=2) + torch.minimum(x, y) * torch.maximum(x, -y),
        x.long() / 2 + x.clone().mul_(2).relu_(),
        torch.baddbmm(x[0, :, :1, :1], x[0], x[1].mT, beta=2, alpha=3),
        x[0, 0] @ x[0, 0, 0],
    ]


def logic(x):
    positive = x > 0
    return [
        (positive & (x <= 1)) | ~(x.long() != 0.5) | ((x >= 1) & (x < x * x)),
        torch.where(positive, x, 0.0).masked_fill(x.long() == 0, -2),
        positive.any(1),
        positive.all(),
    ]


def reductions(x):
    return [
        *(x.sum(), x.mean((0, -1), keepdim=True), x.amax(1), x.amin(), x.max(), *x.min(-1)),
        *(x.argmax(), x.argmin(2), x.cumsum(-1), x.norm(dim=1), x.log_softmax(1)),
    ]


def shapes(x):
    index = x[0, 0, 0, :2].argmax(0, keepdim=True)
    return [
        *(x.permute(3, 0, -2, 1), x[:, 1:, ::2, -1], x[:, index], x[index, index], *x.unbind(1)),
        *(torch.stack(x.split([3, 3], -1), -1), x.repeat(2, 1, 1, 2, 1), x.index_select(2, index)),
        *(functional.pad(x, (1, 2, 0, 3), value=4), x.tril(-1), x.triu(), x.squeeze()),
        torch.arange(1, 4, 0.5) + torch.tensor([2.0]) + torch.full_like(x, 3) * x.new_ones(6),
    ]


@pytest.mark.parametrize("function", [arithmetic, logic, reductions, shapes])
def test_operators(function):
    check(function, lambda: [torch.randn(2, 4, 6, 6)])


def test_layers():
    layers = nn.Sequential(
        nn.ConvTranspose2d(4, 4, 3, stride=2, output_padding=1, groups=2),
        nn.AvgPool2d(3, 1, 1, count_include_pad=False),
        nn.MaxPool2d(3, ceil_mode=True),
        nn.LayerNorm(5, elementwise_affine=False),
        nn.AdaptiveAvgPool2d((5, 1)),
    )

    def function(x):
        grouped = functional.scaled_dot_product_attention(x, x[:, :2], x[:, 2:], enable_gqa=True)
        return layers(grouped)

    check(function, lambda: [torch.randn(2, 4, 6, 6)])


def test_a_guard_fails_the_exported_model_and_a_conditional_is_exported():
    def function(x):
        return x * 2 if x.sum() > 0 else x - 1

    traced = opscope.trace(function)
    check(function, lambda: [torch.rand(3)], traced)
    with pytest.raises(Exception, match=line_of(function, "x.sum")):
        run(-torch.rand(3))
    traced(-torch.rand(3))
    for sign in (1, -1):
        check(function, lambda sign=sign: [sign * torch.rand(3)], traced)


def assigning(x):
    y = x * 2
    y[0] = 1
    return y + 1


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.digamma(), "aten::digamma at .*test_trace_onnx.py:[0-9]+ cannot be exported"),
        (lambda x: x.add_(1), "changes an input"),
        (assigning, "changed through another view"),
        (nn.BatchNorm1d(3), "aten::.* cannot be exported"),
    ],
)
def test_what_cannot_be_exported_is_named_and_leaves_no_file(function, message, tmp_path):
    with pytest.raises(GraphError, match=message):
        opscope.trace(function).graph_for(torch.rand(2, 3)).to_onnx("model.onnx")
    assert not (tmp_path / "model.onnx").exists()


def test_routing_and_rolling():
    def route(x, n):
        scattered = torch.zeros(9, 4).index_put((n[:3].abs(),), x, accumulate=True)
        return [
            *(
                *x.topk(2),
                *x.topk(2, 0, largest=False),
                *x.sort(0, descending=True),
                *n.sort(stable=True),
            ),
            *(x.roll(5), x.roll((1, -6), (0, -1)), x.roll(0, 1), n // 3, n // -3, n % 3, n % -3),
            *(x.histc(5, -1, 1), n.float().histc(4, 0, 3), scattered),
        ]

    check(route, lambda: [torch.randn(3, 4), torch.randint(-8, 9, (40,))])
