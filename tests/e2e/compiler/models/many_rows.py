"""Quantised weights at a prefill's sizes, 8-bit floats, and matrices that the copy engine can bring."""

import runpy
from pathlib import Path

import torch
from torch import nn

packings = runpy.run_path(str(Path(__file__).with_name("packings.py")))
BF16, F16, E4M3 = torch.bfloat16, torch.float16, torch.float8_e4m3fn
CASES = [
    ("SliceAssigned", 32, 384, 96, 128, BF16),
    ("StackedAlongN", 70, 160, 50, 32, F16),
    ("SignExtendedByShifts", 24, 128, 46, 128, BF16),
    ("HalvesDequantisedApart", 19, 128, 33, 32, BF16),
    ("LookedUp", 17, 256, 48, 64, BF16),
    ("FourBitFloats", 40, 128, 32, 32, F16),
    ("BytesScaledAfterwards", 33, 333, 45, 333, BF16),
    ("EightBitFloats", 20, 256, 140, 128, BF16),
    ("Dense", 250, 200, 40, 200, BF16),
]


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(
            packings[kind](k, n, group, dtype) for kind, _, k, n, group, dtype in CASES
        )
        self.weight = nn.Buffer(torch.randn(48, 272).to(E4M3))
        self.scales = nn.Buffer(torch.rand(1, 48) + 1)

    def forward(self, inputs, x, scale):
        scaled = torch._scaled_mm(x, self.weight.T, scale, self.scales, out_dtype=BF16)
        return [*(layer(x) for layer, x in zip(self.layers, inputs, strict=True)), scaled]


def get_inputs():
    inputs = [torch.randn(m, k).to(dtype) for _, m, k, _, _, dtype in CASES]
    return [inputs, torch.randn(112, 272).to(E4M3), torch.rand(112, 1) + 1]
