"""Each way in which a product reaches the tensor cores, on ragged sizes."""

import torch
import torch.nn.functional as F
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.same = nn.Conv2d(10, 21, 3, padding=1)
        self.few = nn.Conv3d(3, 10, (2, 3, 3))
        self.grouped = nn.Conv2d(10, 12, (2, 3), stride=2, padding=(0, 2), dilation=(1, 3), groups=2)
        self.up = nn.ConvTranspose2d(10, 8, 3, stride=2, padding=1, output_padding=(0, 1))
        self.gaps = nn.ConvTranspose2d(10, 6, (2, 3), stride=(3, 2), dilation=(2, 3), groups=2)
        self.line = nn.Conv1d(10, 9, 5, stride=3, padding_mode="reflect", padding=2)
        self.pointwise = nn.Conv2d(10, 9, 1)
        self.narrow = nn.Conv2d(16, 16, 3, padding=1).half()
        self.linear = nn.Linear(300, 36)

    def forward(self, image, volume, pixels, a, b, c):
        return [
            self.same(image).relu() + image[:, :1],
            F.max_pool2d(self.same(image.tanh()).tanh(), 2),
            self.few(volume).softmax(1),
            self.same(F.pad(image, (0, 3))).sigmoid(),
            self.grouped(image),
            self.up(image),
            F.avg_pool2d(self.up(-image), 2),
            self.gaps(image),
            self.line(image.flatten(2)),
            self.pointwise(image).min(1).values,
            self.narrow(pixels.permute(0, 3, 1, 2)),
            self.linear(a).sigmoid(),
            F.max_pool2d(b.mT, 3, stride=1, padding=1),
            a.mT @ b,
            a.view(-1, 24) @ b[0, :24],
            c @ c.mT,
            c[:, :128] @ c[:40, 8:].mT,
            torch._int_mm(c.to(torch.int8), c.to(torch.int8).T),
            (c.abs().to(torch.uint8).int()[:, None] * c.to(torch.int8).int()).sum(-1, dtype=torch.int32),
        ]


def get_inputs():
    return [
        *(torch.randn(2, 10, 9, 13), torch.randn(1, 3, 3, 10, 17), torch.randn(2, 5, 7, 16).half()),
        *(torch.randn(2, 37, 300), torch.randn(2, 37, 19), 9 * torch.randn(72, 136).bfloat16()),
    ]
