"""Workloads for the recorder's cost: those that its estimate was designed on, and those that check
the result."""

from __future__ import annotations

import json
import re
import time
from collections import defaultdict
from typing import Any

import torch
import workloads
from opscope._calibration import Repeated, stack, training
from torch import nn
from torch.utils.checkpoint import checkpoint
from workloads import Step


def _training(model: Any, batch: Any) -> Step:
    phases = training(model, batch, learning_rate=1e-5)

    def step() -> None:
        for phase in phases:
            phase()

    return step


def _inference(model: Any, *batch: Any, **named: Any) -> Step:
    def step() -> None:
        with torch.no_grad():
            model(*batch, **named)

    return step


def uniform() -> dict[str, Step]:
    """Each is one kind of tiny model throughout, so only its whole step is compared."""

    def mlp(width: int, count: int) -> Any:
        return stack(count, lambda: [nn.Linear(width, width), nn.Tanh()])

    gpt2, batch = workloads.reference_model()
    gru = Repeated(nn.GRUCell(8, 8), lambda cell, x: cell(x, x), 40)
    convolutions = stack(12, lambda: [nn.Conv2d(4, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU()])
    return {
        "GPT-2, training": workloads.reference(),
        "GPT-2, inference": _inference(gpt2.eval(), **batch),
        "GRU, training": _training(gru, torch.ones(1, 8)),
        "GRU, inference": _inference(gru, torch.ones(1, 8)),
        "one operator": _inference(Repeated(None, lambda _, x: x * x, 1500), torch.ones(4)),
        "one operator, training": _training(
            nn.Sequential(nn.Linear(4, 4), Repeated(None, lambda _, x: x.sin(), 300)), torch.ones(4)
        ),
        "narrow MLP, training": _training(mlp(16, 50), torch.ones(4, 16)),
        "narrow MLP, inference": _inference(mlp(16, 200), torch.ones(4, 16)),
        "wide MLP, training": _training(mlp(128, 20), torch.ones(16, 128)),
        "small convolutions": _training(convolutions, torch.ones(2, 4, 6, 6)),
        "compiled MLP, training": _training(torch.compile(mlp(16, 50)), torch.ones(4, 16)),
        "compiled MLP, inference": _inference(torch.compile(mlp(16, 100)), torch.ones(4, 16)),
    }


class SelfTimed(nn.ModuleDict):  # type: ignore[misc]
    """Runs its parts in a row, and times the forward and backward of each by its own clock."""

    def __init__(self, batch: Any, **parts: Any) -> None:
        super().__init__(parts)
        self.marks: list[tuple[str, int]] = []
        self.train_step = _training(self, batch.requires_grad_())

    def _mark(self, owner: str) -> None:
        self.marks.append((owner, time.perf_counter_ns()))

    def forward(self, x: Any) -> Any:
        x = x.clone()
        x.register_hook(lambda _: self._mark(""))
        for name, part in self.items():
            self._mark(name)
            x = part(x)
            self._mark("")
            x.register_hook(lambda _, name=name: self._mark(name))
        return x

    def timed_step(self) -> dict[str, int]:
        """The nanoseconds of each part, and under "step" of the whole."""
        self.marks.clear()
        self._mark("")
        self.train_step()
        self._mark("")
        times: dict[str, int] = defaultdict(int, step=self.marks[-1][1] - self.marks[0][1])
        for (owner, start), (_, end) in zip(self.marks, self.marks[1:], strict=False):
            times[owner] += end - start
        del times[""]
        return times


def mixed() -> dict[str, SelfTimed]:
    """Each has few operators that repeat beside many that do not, which is the hardest case."""
    torch.manual_seed(1)
    torch.set_num_threads(1)
    return {
        "narrow layers beside a wide one": SelfTimed(
            torch.randn(8, 12),
            narrow=stack(30, lambda: [nn.Linear(12, 12), nn.Sigmoid()]),
            head=nn.Sequential(nn.Linear(12, 9000), nn.LogSoftmax(-1)),
        ),
        "an encoder beside convolutions": SelfTimed(
            torch.randn(2, 16, 24),
            encoder=stack(2, lambda: [nn.TransformerEncoderLayer(24, 2, 48, 0, batch_first=True)]),
            convolutions=nn.Sequential(
                nn.Conv1d(16, 256, 5, padding=2), nn.SiLU(), nn.Conv1d(256, 64, 5)
            ),
        ),
        "convolutions beside an RNN": SelfTimed(
            torch.randn(4, 8, 10, 10),
            convolutions=stack(
                4, lambda: [nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ELU()]
            ),
            flat=nn.Sequential(nn.Flatten(), nn.Linear(800, 20)),
            loop=Repeated(nn.RNNCell(20, 20), lambda cell, x: cell(x, x), 30),
        ),
        "a decoder beside a loop": SelfTimed(
            torch.randn(2, 12, 32),
            decoder=Repeated(
                nn.TransformerDecoderLayer(32, 4, 64, batch_first=True), lambda it, x: it(x, x), 2
            ),
            loop=Repeated(nn.Linear(32, 32), lambda layer, x: (layer(x) + x).clamp(-1, 1), 25),
        ),
    }


def _wide(width: int, inner: int) -> Any:
    return nn.Sequential(nn.Linear(width, inner), nn.GELU(), nn.Linear(inner, width))


def _count_words(layer: Any, x: Any) -> Any:
    counts: dict[str, int] = defaultdict(int)
    for number in range(400):
        counts[f"word{number % 37}"] += 1
    return layer(x) / len(counts)


def _parse_rows(layer: Any, x: Any) -> Any:
    rows = json.loads(json.dumps([{"id": i, "text": f"row {i}"} for i in range(40)]))
    return layer(x) * (1 / len(sorted(rows, key=lambda row: row["text"])))


def _add_gradient(layer: Any, x: Any) -> Any:
    x = x * 1  # Its gradient must not run the hook that ends this part's backward.
    return x + torch.autograd.grad(layer(x).sum(), x, create_graph=True)[0]


def _filter_step(layer: Any, x: Any) -> Any:
    gain = torch.sigmoid(x @ layer.weight).mean(-1, keepdim=True)
    return torch.lerp(x, torch.where(x > 0, x, x.exp()), gain)


def _sum_columns(layer: Any, x: Any) -> Any:
    y = layer(x)
    return x + torch.stack([y[:, i] * y[:, -i] for i in range(8)], 1).cumprod(1).mean()


def _split_words(layer: Any, x: Any) -> Any:
    words = [it.lower() for it in re.findall(r"\w+|[.,]", "One fish, two fish. " * 30)]
    return layer(x) - len(set(words)) / len(words)


def unlike() -> dict[str, SelfTimed]:
    """No cost was fitted to these. docs/benchmarks.md says which had no part in the design."""

    def encoder() -> Any:
        return nn.TransformerEncoderLayer(32, 2, 64, batch_first=True)

    def recomputed(layer: Any, x: Any) -> Any:
        return checkpoint(layer, x, use_reentrant=False)

    def euler_step(layer: Any, x: Any) -> Any:
        return x + 0.1 * (layer(x).tanh() - x * x.abs())

    def mlp(count: int, activation: Any) -> Any:
        return stack(count, lambda: [nn.Linear(24, 24), activation()])

    torch.manual_seed(0)
    torch.set_num_threads(1)
    return {
        "tiny operators": SelfTimed(
            torch.randn(16, 16),
            cell=Repeated(nn.LSTMCell(16, 16), lambda cell, x: cell(x, (x, x))[0], 20),
            wide=_wide(16, 8192),
        ),
        "large operators": SelfTimed(
            torch.randn(2, 32, 24, 24),
            first=nn.Conv2d(32, 64, 3, padding=1),
            norm=nn.GroupNorm(8, 64),
            second=nn.Conv2d(64, 64, 3, padding=1),
        ),
        "backward-heavy": SelfTimed(
            torch.randn(2, 8, 32),
            recomputed=Repeated(encoder(), recomputed, 2),
            plain=encoder(),
            wide=_wide(32, 2048),
        ),
        "Python-heavy": SelfTimed(
            torch.randn(4, 16),
            counting=Repeated(nn.LayerNorm(16), _count_words, 25),
            gated=Repeated(nn.Linear(16, 32), lambda layer, x: nn.functional.glu(layer(x)), 15),
        ),
        "tiny operators, a solver": SelfTimed(
            torch.randn(24, 8),
            solver=Repeated(nn.Linear(8, 8), euler_step, 40),
            up=nn.Linear(8, 512),
            large=nn.Linear(512, 768),
        ),
        "large operators, attention": SelfTimed(
            torch.randn(4, 64, 128),
            attention=Repeated(
                nn.MultiheadAttention(128, 4, batch_first=True), lambda it, x: it(x, x, x)[0], 1
            ),
            norm=nn.RMSNorm(128),
            mlp=nn.Sequential(nn.Linear(128, 384), nn.Hardswish()),
        ),
        "backward-heavy, second derivatives": SelfTimed(
            torch.randn(8, 24),
            gradients=Repeated(mlp(3, nn.Softplus), _add_gradient, 3),
            recomputed=Repeated(mlp(4, nn.PReLU), recomputed, 2),
            wide=nn.Sequential(nn.Linear(24, 400), nn.Linear(400, 400)),
        ),
        "Python-heavy, JSON": SelfTimed(
            torch.randn(4, 12),
            parsing=Repeated(nn.Linear(12, 12), _parse_rows, 20),
            normed=stack(8, lambda: [nn.Linear(12, 12), nn.BatchNorm1d(12)]),
        ),
        "tiny operators, a filter": SelfTimed(
            torch.randn(20, 6),
            filter=Repeated(nn.Linear(6, 6, bias=False), _filter_step, 25),
            dense=nn.Sequential(nn.Linear(6, 600), nn.Softsign(), nn.Linear(600, 600)),
        ),
        "large operators, upsampling": SelfTimed(
            torch.randn(2, 48, 12, 12),
            up=nn.ConvTranspose2d(48, 32, 4, 2, 1),
            norm=nn.Sequential(nn.InstanceNorm2d(32, affine=True), nn.LeakyReLU()),
            down=nn.Sequential(nn.Conv2d(32, 48, 3), nn.MaxPool2d(2)),
        ),
        "backward-heavy, slices": SelfTimed(
            torch.randn(16, 32),
            slices=Repeated(nn.Linear(32, 32), _sum_columns, 6),
            bilinear=Repeated(nn.Bilinear(32, 32, 32), lambda layer, x: layer(x, x), 1),
        ),
        "backward-heavy, checkpointed convolutions": SelfTimed(
            torch.randn(2, 6, 8, 8),
            recomputed=Repeated(
                stack(2, lambda: [nn.Conv2d(6, 6, 3, padding=1), nn.GroupNorm(2, 6), nn.CELU()]),
                recomputed,
                4,
            ),
            head=nn.Sequential(nn.Flatten(), nn.Linear(384, 700), nn.Softmin(-1)),
        ),
        "Python-heavy, regular expressions": SelfTimed(
            torch.randn(4, 10),
            splitting=Repeated(nn.Linear(10, 10), _split_words, 30),
            nested=stack(12, lambda: [stack(3, lambda: [nn.Identity()]), nn.Hardtanh()]),
        ),
    }
