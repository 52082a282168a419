"""Fine-tunes MiniLM, which it downloads, on random tokens. The summary finds the optimizer's loop:

opscope run -o before examples/fine_tune.py
opscope run -o after examples/fine_tune.py --fused
opscope diff before after
"""

import sys

import torch
from transformers import AutoModelForSequenceClassification

model = AutoModelForSequenceClassification.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
optimizer = torch.optim.AdamW(model.parameters(), lr=2e-5, fused="--fused" in sys.argv)

for tokens in torch.randint(1000, 20_000, (30, 4, 32)):
    optimizer.zero_grad()
    model(tokens, labels=tokens[:, 0] % 2).loss.backward()
    optimizer.step()
