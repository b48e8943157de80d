"""Windows of over 64 elements with one or two output channels a group, on ragged sizes."""

import torch
import torch.nn.functional as F
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.depthwise = nn.Conv2d(3, 3, (9, 11), padding=(4, 3), groups=3)
        self.strided = nn.Conv2d(3, 6, 9, stride=2, padding=4, groups=3)
        self.mask = nn.Conv2d(17, 1, 3, padding=1)
        self.volume = nn.Conv3d(2, 2, 5, padding=2, groups=2).half()
        self.line = nn.Conv1d(3, 3, 67, padding=33, groups=3)
        self.wave = nn.Conv1d(17, 1, 7, padding=2)
        self.flow = nn.Conv2d(17, 2, 3, padding=1)

    def forward(self, image, features, volume):
        return [
            self.depthwise(image).relu() + image[..., 4:],
            self.strided(image),
            self.mask(features.tanh()).sigmoid(),
            self.volume(volume),
            self.line(image.flatten(2)),
            self.wave(features.flatten(2)),
            F.max_pool2d(image, 9, 1, 4),
            self.flow(features),
        ]


def get_inputs():
    return [torch.randn(2, 3, 19, 21), torch.randn(2, 17, 11, 13), torch.randn(1, 2, 5, 9, 7).half()]
