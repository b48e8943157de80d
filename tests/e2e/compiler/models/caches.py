"""Writes to a few elements of a large tensor, and each way in which they cannot be made in place."""

import torch
from torch import nn
from torch.nn import functional as f


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(32, 64)
        self.register_buffer("layers", torch.randn(2, 2, 2, 600, 16))
        self.register_buffer("keys", torch.randn(1, 2, 600, 16))
        self.register_buffer("place", torch.tensor([5]))

    def forward(self, x, places, values, summed, shifted, read_later, returned):
        k, v = self.project(x).view(1, -1, 2, 2, 16).permute(2, 0, 3, 1, 4)
        self.keys[:, :, places] = k
        values.index_copy_(2, places, v.to(values.dtype))
        attended = f.scaled_dot_product_attention(k, self.keys, values.to(k.dtype))
        self.layers[1][0][:, self.place] = attended[0, :, :1]
        self.layers[0, 1, :, 7 : 7 + k.shape[2]] = k[0]
        self.place += 1
        summed[3:9:2] += x[0, 0]
        shifted[1:5] = shifted[:4].clone()
        before = read_later.clone()
        read_later[places] = x[0]
        returned[2] = x[0, 0]
        return attended, self.layers.sum(3), before * read_later, returned


def get_inputs():
    tables = [torch.randn(50, 32) for _ in range(4)]
    return [torch.randn(1, 3, 32), torch.tensor([9, 40, 2]), torch.randn(1, 2, 600, 16).half(), *tables]
