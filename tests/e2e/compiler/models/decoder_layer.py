"""Attention over a KV cache, between two matmuls with 4-bit weights."""

import torch
from torch import nn
from torch.nn import functional as f


class Int4Linear(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.register_buffer("packed", torch.randint(256, (outputs, inputs // 2), dtype=torch.uint8))
        self.register_buffer("scales", torch.rand(outputs, inputs // 32, 1) / 20)

    def forward(self, x):
        codes = torch.stack([self.packed & 15, self.packed >> 4], -1).view(len(self.packed), -1, 32)
        return f.linear(x, ((codes.float() - 8) * self.scales).flatten(1))


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.qkv, self.out = nn.RMSNorm(64), Int4Linear(64, 192), Int4Linear(64, 64)

    def forward(self, x, keys, values):
        q, k, v = self.qkv(self.norm(x)).view(1, -1, 3, 2, 32).permute(2, 0, 3, 1, 4)
        past, keys, values = keys.shape[2], torch.cat([keys, k], 2), torch.cat([values, v], 2)
        places = torch.arange(keys.shape[2], device=x.device)
        scores = (q @ keys.mT / 32**0.5).masked_fill(places > places[past:, None], -torch.inf)
        return x + self.out((scores.softmax(-1) @ values).transpose(1, 2).flatten(2)), keys, values


def get_inputs():
    return [torch.randn(1, 4, 64), torch.randn(1, 2, 10, 32), torch.randn(1, 2, 10, 32)]
