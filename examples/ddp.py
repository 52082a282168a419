"""Two ranks over gloo, one of them slow.

opscope run -o trace -- torchrun --master-addr 127.0.0.1 --nproc-per-node 2 examples/ddp.py
opscope report trace --view ranks
"""

import gc
import time

import torch
from torch import distributed, nn

distributed.init_process_group("gloo")
network = nn.Sequential(nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 1))
if distributed.get_rank() == 1:
    network[1].register_forward_hook(lambda *_: time.sleep(0.03))
model = nn.parallel.DistributedDataParallel(network)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

for _ in range(20):
    optimizer.zero_grad()
    model(torch.rand(32, 256)).mean().backward()
    optimizer.step()
del model  # It keeps Gloo's threads alive, and they may abort the process at its exit.
gc.collect()
distributed.destroy_process_group()
