"""Sums and scales around linear maps. The last two results cancel almost wholly on inputs far from zero."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.centred = nn.Linear(96, 700), nn.Linear(96, 64)
        self.up = nn.ConvTranspose2d(6, 40, 3, stride=2, padding=1, output_padding=1)
        self.conv, self.norm = nn.Conv2d(6, 8, 3), nn.BatchNorm2d(8)
        self.edges = nn.Conv2d(6, 48, 3, bias=False)
        self.gain = nn.Parameter(torch.randn(6, 1, 1))
        self.norm.running_mean.normal_()
        self.norm.running_var.uniform_(0.5, 2)
        for weight in (self.centred.weight.data, self.edges.weight.data.flatten(2)):
            weight -= weight.mean(-1, keepdim=True)

    def forward(self, tokens, image):
        return [
            (self.linear(tokens) / 3 - 1).sum(-1),
            (self.up(image) * 0.5).mean((2, 3)),
            self.norm(self.conv(image * self.gain)).relu(),
            self.centred(tokens).mean(1),
            self.edges(image).mean((2, 3)),
        ]


def get_inputs():
    return [torch.rand(4, 300, 96), torch.rand(4, 6, 50, 61)]
