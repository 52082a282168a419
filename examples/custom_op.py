"""A custom operator shows like any other, with its arguments and the line that calls it.

opscope run -o trace --level shapes examples/custom_op.py
opscope report trace --view calls
"""

import torch


def blur(image: torch.Tensor, radius: int, mode: str) -> torch.Tensor:
    padded = torch.nn.functional.pad(image, [radius] * 4, mode)
    return torch.nn.functional.avg_pool2d(padded, 2 * radius + 1, stride=1)


operator = torch.library.custom_op("demo::blur", blur, mutates_args=())

for width in (64, 96, 128):
    operator(torch.rand(3, 64, width), 2, "reflect")
