"""Gated matmuls, as two layers, as one layer's halves and as its alternate columns, at ragged sizes."""

import torch
from torch import nn
from torch.nn import functional

PRODUCTS = 7  # Those of the last gate stay apart, since one of them is also returned.


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.up = nn.Linear(72, 136), nn.Linear(72, 136, bias=False)
        self.down = nn.Linear(136, 24)
        self.halves, self.alternate = nn.Linear(72, 2 * 37), nn.Linear(72, 2 * 20)
        self.square = nn.Linear(72, 128)
        self.shown, self.hidden = nn.Linear(72, 16), nn.Linear(72, 16)
        self.bfloat16()

    def forward(self, x):
        value, gate = self.halves(x).chunk(2, -1)
        mixed, shown = self.alternate(x), self.shown(x)
        return (
            self.down(functional.silu(self.gate(x)) * self.up(x)),
            value * functional.gelu(gate),
            mixed[..., 1::2] * mixed[..., ::2].sigmoid(),
            functional.glu(self.square(x)) + x[..., :64],
            shown,
            shown * self.hidden(x),
        )


def get_inputs():
    return [torch.randn(2, 45, 72, dtype=torch.bfloat16)]
