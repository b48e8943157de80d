"""Each way in which an image passes from one convolution to the next, on ragged sizes."""

import torch
import torch.nn.functional as F
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 16, 3, padding=1)
        self.squeeze = nn.Conv2d(16, 8, 1, bias=False)
        self.spread = nn.Conv2d(8, 24, 3, stride=2, padding=1)
        self.shortcut = nn.Conv2d(16, 24, 1, stride=2)
        self.depthwise = nn.Conv2d(24, 24, 3, padding=1, groups=24)
        self.gate = nn.Conv2d(24, 24, 1)
        self.up = nn.ConvTranspose2d(32, 16, 3, stride=2, groups=2)
        self.side = nn.Sequential(nn.Conv2d(24, 64, 1), nn.Conv2d(64, 8, (1, 3), padding=(0, 1)))
        self.head = nn.Conv2d(16, 5, 2)
        self.half()

    def forward(self, image):
        x = F.max_pool2d(self.stem(image).relu(), 3, stride=1, padding=1)
        x = (self.spread(self.squeeze(x)) + self.shortcut(x)).relu()
        y = self.depthwise(x).clamp(0, 6)
        y = y * self.gate(y.mean((2, 3), keepdim=True)).sigmoid()
        wide = self.up(torch.cat([y, self.side(x).tanh()], 1))
        return [self.head(wide.relu()), wide, x.mean((2, 3))]


def get_inputs():
    return [torch.randn(2, 3, 9, 13).half()]
