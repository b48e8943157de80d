"""A linear layer with 4-bit weights, eight to an int32, as GPTQ checkpoints store them."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self, inputs: int, outputs: int, group: int) -> None:
        super().__init__()
        self.group = group
        self.words = nn.Buffer(torch.randint(-(2**31), 2**31, (inputs // 8, outputs), dtype=torch.int32))
        self.scales = nn.Buffer(torch.rand(inputs // group, outputs).half() / 100)
        self.zeros = nn.Buffer(7 + torch.rand(inputs // group, outputs).half())
        self.bias = nn.Parameter(torch.randn(outputs).half())

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        shifts = torch.arange(0, 32, 4, dtype=torch.int32, device=x.device)
        codes = (self.words[:, None, :] >> shifts[:, None]) & 15
        codes = codes.reshape(-1, self.group, codes.shape[-1])
        weight = (codes - self.zeros[:, None]) * self.scales[:, None]
        return nn.functional.silu(x @ weight.flatten(0, 1) + self.bias)


def get_init_inputs() -> list[int]:
    return [4096, 4096, 128]


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(1, 4096, dtype=torch.float16)]
