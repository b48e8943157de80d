"""Reductions that a product's tiles summarise, and concatenations written in place, on ragged sizes."""

import torch
import torch.nn.functional as F
from torch import nn


def batch_norm(x):
    return F.batch_norm(x, None, None, training=True)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.few = nn.Conv2d(3, 12, 3)
        self.same = nn.Conv2d(10, 16, 3, padding=1)
        self.next = nn.Conv2d(16, 8, 3, padding=1)
        self.up = nn.ConvTranspose2d(10, 8, 3, stride=2, groups=2)
        self.grow = nn.ModuleList(nn.Conv2d(width, 8, 1) for width in (10, 18, 26))
        self.linear = nn.Linear(40, 70)
        self.norm = nn.GroupNorm(4, 12)
        nn.init.normal_(self.norm.weight)
        nn.init.normal_(self.norm.bias)
        nn.init.constant_(self.up.bias, 100)

    def forward(self, image, rows):
        features = [image]
        for layer in self.grow:
            features.append(layer(batch_norm(torch.cat(features, 1)).relu()))
        return [
            F.max_pool2d(self.norm(self.few(image[:, :3])), 2),
            self.next(batch_norm(self.same(image)).relu()),
            F.instance_norm(self.up(image).abs()),
            F.gelu(self.same(image.tanh())).mean((2, 3)),
            F.max_pool2d(self.up(-image), 2).amin((2, 3)),
            batch_norm(self.linear(rows)),
            self.linear(rows.tanh()).amax(1),
            self.linear(-rows).sigmoid().sum(0),
            torch.cat(features, 1),
        ]


def get_inputs():
    return [torch.randn(2, 10, 11, 13), torch.randn(75, 40) + 3]
