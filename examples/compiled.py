"""What did torch.compile gain, module by module?

opscope run -o eager examples/compiled.py
opscope run -o compiled examples/compiled.py --compile
opscope diff eager compiled
opscope report compiled --view modules --steps 1:
"""

import sys

import torch
from torch import nn


def block(width: int) -> nn.Module:
    return nn.Sequential(nn.LayerNorm(64), nn.Linear(64, width), nn.GELU(), nn.Linear(width, 64))


model = nn.Sequential(block(128), block(1024))
if "--compile" in sys.argv:
    model.compile()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(50):
    optimizer.zero_grad()
    model(torch.randn(512, 64)).square().mean().backward()
    optimizer.step()
