"""Matmuls and convolutions on ragged sizes, with work in front and behind."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.same = nn.Conv2d(30, 21, 3, padding=1)
        self.grouped = nn.Conv2d(30, 15, (2, 3), stride=2, padding=(0, 2), dilation=(1, 2), groups=3)
        self.pointwise, self.linear = nn.Conv2d(30, 9, 1), nn.Linear(300, 70)
        self.up = nn.ConvTranspose2d(30, 10, 3, stride=2, padding=1, output_padding=(1, 0))
        self.even = nn.ConvTranspose2d(30, 6, (4, 2), stride=(2, 3), padding=(1, 0), groups=2)

    def forward(self, image, a, b):
        return [
            self.same(image).relu() + image[:, :21],
            self.grouped(image),
            self.pointwise(image.tanh()),
            self.up(image).relu(),
            self.even(image),
            self.linear(a).sigmoid(),
            a.mT @ b,
            (a.bfloat16() @ a.bfloat16().mT).mT,
            a.half().mT @ b.half().relu(),
            torch._int_mm((a[0, :24, :296] * 9).to(torch.int8), (a[1, :16, :296] * 9).to(torch.int8).T),
            b.double().mT @ b.double(),
        ]


def get_inputs():
    return [torch.randn(2, 30, 9, 13), torch.randn(2, 37, 300), torch.randn(2, 37, 19)]
