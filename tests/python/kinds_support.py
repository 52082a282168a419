"""A loop that validates, and a model that generates."""

import torch
from torch import nn


def train_and_validate(model, batches_after, no_grad=True, calls_eval=True):
    """Takes the count of validation batches that follow each step."""
    optimizer, loss = torch.optim.SGD(model.parameters(), lr=0.01), nn.MSELoss()
    for batches in batches_after:
        loss(model(torch.ones(2, 4)), torch.ones(2, 4)).backward()
        optimizer.step()
        model.train(not calls_eval)
        with torch.set_grad_enabled(not no_grad):
            for _ in range(batches):
                loss(model(torch.ones(3, 4)), torch.ones(3, 4))
        model.train()


class Cache:
    pass


class LanguageModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(8, 4), nn.Linear(4, 8)

    def forward(self, tokens, cache=None):
        return self.head(self.embed(tokens))[:, -1:].argmax(-1)


@torch.no_grad()
def generate(model, length, tokens, cache=Cache):
    token, state = torch.ones(2, length, dtype=torch.long), cache()
    for _ in range(tokens):
        token = model(token, cache=state)
