"""A GAN trains for 20 steps, and keeps a moving average of its generator, from which it samples
every 5 steps."""

import copy

import torch
from torch import nn

generator = nn.Sequential(nn.Linear(32, 512), nn.ReLU(), nn.Linear(512, 784))
critic = nn.Sequential(nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 1))
average = copy.deepcopy(generator).eval()
loss = nn.BCEWithLogitsLoss()
generator_optimizer = torch.optim.Adam(generator.parameters())
critic_optimizer = torch.optim.Adam(critic.parameters())
real, fake = torch.ones(128, 1), torch.zeros(128, 1)

for step in range(1, 21):
    images = generator(torch.randn(128, 32))
    critic_optimizer.zero_grad()
    (loss(critic(torch.randn(128, 784)), real) + loss(critic(images.detach()), fake)).backward()
    critic_optimizer.step()
    generator_optimizer.zero_grad()
    loss(critic(images), real).backward()
    generator_optimizer.step()
    with torch.no_grad():
        for mean, weight in zip(average.parameters(), generator.parameters(), strict=True):
            mean.lerp_(weight, 0.01)
        if step % 5 == 0:
            average(torch.randn(16, 32))
