"""Small inputs that compilers are known to get wrong."""

import torch
from torch import nn
from torch.nn import functional as f


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.calls = nn.Buffer(torch.zeros(()))
        self.norm = nn.BatchNorm1d(4)

    def forward(self, square, row, large, image, long, index):
        self.calls += 1
        row[1:] = row[:-1].clone()
        return {
            "argmin": (square.t() + 0.5).argmin(),
            "rounded": large.half().float(),
            "pooled": f.avg_pool2d(image, 3, 2, 1, ceil_mode=True),
            "minimum": torch.minimum(square[0], square[1]),
            "normalised": f.layer_norm(long, long.shape),
            "batch": self.norm(image[0, 0]),
            "looked_up": image.flatten()[index],
            "sorted": square.sort(1).values * 2,
            "same": large,
        }


def get_inputs():
    shapes = [(2, 2), (4,), (1,), (1, 1, 4, 4), (3_000_000,)]
    return [*map(torch.randn, shapes), torch.tensor([0, 5, -1])]
