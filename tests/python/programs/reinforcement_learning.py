"""A policy acts for 200 steps of its environment, then learns in 4 updates, 5 times over."""

import torch
from torch import nn


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(8, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh())
        self.actor = nn.Linear(64, 2)
        self.critic = nn.Linear(64, 1)

    def evaluate(self, state):
        hidden = self.body(state)
        return torch.distributions.Categorical(logits=self.actor(hidden)), self.critic(hidden)


policy = Policy()
optimizer = torch.optim.Adam(policy.parameters())
state = torch.zeros(8)
for _ in range(5):
    states, actions = [], []
    for _ in range(200):
        with torch.no_grad():
            action = policy.evaluate(state)[0].sample()
        states.append(state)
        actions.append(action)
        state = 0.9 * state + action - 0.5
    rewards = -torch.stack(states).square().sum(1)
    for _ in range(4):
        choices, values = policy.evaluate(torch.stack(states))
        advantage = rewards - values[:, 0]
        gain = choices.log_prob(torch.stack(actions)) * advantage.detach()
        optimizer.zero_grad()
        (advantage.square().mean() - gain.mean()).backward()
        optimizer.step()
