"""Traces a model into a graph, and replays it.

python examples/tracing.py
"""

import opscope
import torch
from torch import nn

model = nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 4)).eval()
traced = opscope.trace(model, nderivs=0, time=True)

with torch.no_grad():
    for _ in range(6):
        x = torch.rand(8, 16)
        torch.testing.assert_close(traced(x), model(x))
    print(traced.graph_for(x))
print(f"{traced.replays} replays, {len(traced.fallbacks)} fallbacks")
