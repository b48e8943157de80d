"""Matmuls and convolutions on ragged sizes, with work in front and behind."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.same = nn.Conv2d(30, 21, 3, padding=1)
        self.grouped = nn.Conv2d(30, 15, (2, 3), stride=2, padding=(0, 2), dilation=(1, 2), groups=3)
        self.pointwise, self.linear = nn.Conv2d(30, 9, 1), nn.Linear(300, 70)

    def forward(self, image, a, b):
        return [
            self.same(image).relu() + image[:, :21],
            self.grouped(image),
            self.pointwise(image.tanh()),
            self.linear(a).sigmoid(),
            a.mT @ b,
            (a.bfloat16() @ a.bfloat16().mT).mT,
            b.double().mT @ b.double(),
        ]


def get_inputs():
    return [torch.randn(2, 30, 9, 13), torch.randn(2, 37, 300), torch.randn(2, 37, 19)]
