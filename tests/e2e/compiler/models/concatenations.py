"""Concatenations whose parts can be stored in place, and each way in which they cannot."""

import torch
import torch.nn.functional as F
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.grow = nn.ModuleList(nn.Conv2d(width, 4, 3, padding=1) for width in (3, 7, 11))
        self.linear = nn.Linear(9, 6)

    def forward(self, image, rows):
        features = [image]
        for layer in self.grow:
            features.append(layer(F.batch_norm(torch.cat(features, 1), None, None, training=True).relu()))
        first, second, third = self.linear(rows), self.linear(-rows).tanh(), rows.softmax(1)[:, :6]
        nested = torch.cat([torch.cat([first, second], 1), rows.cumsum(1)], 1)
        return [
            torch.cat(features, 1),
            F.max_pool2d(features[1], 2),
            nested @ nested.T,
            torch.cat([second, first]).exp(),
            torch.cat([third, third], 1),
            second,
        ]


def get_inputs():
    return [torch.randn(2, 3, 9, 13), torch.randn(5, 9)]
