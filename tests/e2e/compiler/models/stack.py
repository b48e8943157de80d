"""Many short kernels, each of which reads what the last one wrote, with a PyTorch call among them."""

import torch


class Model(torch.nn.Module):
    def forward(self, x):
        first = x = x.softmax(0)
        for layer in range(8):
            x = (x * 9).softmax(1 - layer % 2) + x.flip(0)
            if layer == 3:
                x = torch.special.i0(x.clamp(max=2))
        return x + first


def get_inputs():
    return [torch.randn(37, 50)]
