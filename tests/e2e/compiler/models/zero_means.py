"""The second norm's mean is zero but for rounding, as after a linear bottleneck."""

import torch
from torch import nn


class Model(nn.Sequential):
    def __init__(self):
        super().__init__(nn.BatchNorm1d(12), nn.Linear(12, 20, bias=False), nn.BatchNorm1d(20))


def get_inputs():
    return [torch.rand(300, 12)]
