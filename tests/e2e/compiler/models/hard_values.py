"""Products whose factors float16 cannot hold: infinite, undefined, huge, tiny or far apart."""

import math

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv2d(32, 32, 3, bias=False)

    def forward(self, a, b, *images):
        return [a @ b, *map(self.convolution, images)]


def get_inputs():
    a, b = torch.randn(70, 200), torch.randn(200, 48)
    a[1, 3], a[2, 5], a[3, 7], b[9, 4] = math.inf, math.nan, -math.inf, math.inf
    a[4] *= 1e-30
    a[5] *= 1e25
    a[6, 0], b[0] = 1e30, 0  # The rest of the row is all that counts.
    b[1, 5], a[:, 1] = 1e30, 0
    a[7] = 0
    a[:, 10], a[8] = 0, 0
    a[8, 10], b[10] = 1.2345e-39, 1e20  # A subnormal number keeps its digits.
    images = [scale * torch.randn(1, 32, 9, 12) for scale in (1, 1e9, 1e-12, 1)]
    images[3][0, 2, 0, 0], images[3][0, 5, 8, 11] = math.inf, math.nan
    images[3][0, :, 3:6, 4:8] *= 1e-9
    return [a, b, *images]
