"""A loop whose time goes to plain Python: decoding, logging and checkpoints.

opscope run -o trace examples/slow_python.py
opscope report trace --view python --steps 1:
"""

import io
import json
import time

import torch
from torch import nn

RECORD = json.dumps([[0.5] * 256] * 16)


def decode(record: str) -> torch.Tensor:
    return torch.tensor(json.loads(record))


def log_metrics() -> None:
    time.sleep(0.004)  # Stands for a request to a server.


def save_checkpoint(model: nn.Module) -> None:
    for _ in range(200):
        torch.save(model.state_dict(), io.BytesIO())


def train() -> None:
    model = nn.Sequential(nn.Linear(256, 1024), nn.ReLU(), nn.Linear(1024, 256))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(300):
        optimizer.zero_grad()
        model(decode(RECORD)).square().mean().backward()
        optimizer.step()
        log_metrics()
        if step % 100 == 49:
            save_checkpoint(model)


train()
