"""A small layer with packed weights, a parameter, a mode and nested arguments."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self, width, epsilon=1e-5):
        super().__init__()
        self.epsilon = epsilon
        self.packed = nn.Buffer(torch.randint(0, 256, (width // 2, 48), dtype=torch.uint8))
        self.scales = nn.Parameter(torch.rand(48) / 10)
        self.dropout = nn.Dropout(0.5)
        self.float()

    def forward(self, x, extras, gain):
        x = x * torch.rsqrt(x.square().mean(-1, keepdim=True) + self.epsilon)
        codes = torch.stack([self.packed & 15, self.packed >> 4], 1).flatten(0, 1)
        y = self.dropout(x @ ((codes.float() - 8) * self.scales))
        return {"y": torch.tanh(y) * gain + extras["shift"], "rest": (y.amax(1), None, 3)}


def get_init_inputs():
    return [64]


def get_inputs():
    return [torch.randn(2, 64), {"shift": torch.randn(48)}, 2.0]
