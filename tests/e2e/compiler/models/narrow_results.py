"""16-bit convolutions whose results are read in their own kernels and beyond them."""

import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        layers = (torch.nn.Conv2d(8, 12, 3, groups=1 + n % 2, bias=n < 4) for n in range(8))
        self.layers = torch.nn.ModuleList(layers).half()

    def forward(self, image):
        y = [layer(image) for layer in self.layers]
        pool = torch.nn.functional.max_pool2d
        return [
            *(y[0].softmax(1), y[1].relu().amin(1), pool(y[2], 2), pool(y[4], 3, 2)),
            *((y[3] + y[5]).relu(), y[6].float().square().cumsum(3), y[7][:, :, ::2].mT + 1),
        ]


def get_inputs():
    return [torch.randn(2, 8, 11, 14).half()]
