#!/usr/bin/env python3
"""Writes layers of kinds that KernelBench lacks, as problems in its format.

benchmarks/other_layers.py layers
fusewright suite layers --output results --budget 0 --no-defense --cudnn-benchmark
"""

import argparse
from pathlib import Path

PROBLEM = """import torch
from torch.nn import {imported}


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential({layers}).to(torch.{dtype})

    def forward(self, x):
        return self.layers(x)


def get_inputs():
    return [torch.randn({shape}).to(torch.{dtype})]


def get_init_inputs():
    return []
"""
# Each one's layers and input shape.
FLOAT32 = {
    "positions_128_taps": ("Conv1d(768, 768, 128, padding=64, groups=16); GELU()", (16, 768, 499)),
    "filter_bank_251_taps": ("Conv1d(1, 80, 251); LeakyReLU(); MaxPool1d(3)", (128, 1, 3200)),
    "spectrum_512_taps": ("Conv1d(1, 514, 512, stride=128, bias=False)", (32, 1, 160000)),
    "upsampler": ("LeakyReLU(0.1); ConvTranspose1d(512, 256, 16, 8, 4)", (16, 512, 256)),
    "mask_head": ("Conv2d(64, 1, 3, padding=1); Sigmoid()", (16, 64, 256, 256)),
    "spatial_gate": ("Conv2d(2, 1, 7, padding=3); Sigmoid()", (64, 2, 112, 112)),
    "critic_head": ("Conv2d(512, 1, 4, padding=1)", (32, 512, 31, 31)),
    "transposed_head": ("ConvTranspose2d(64, 1, 4, 2, 1); Tanh()", (128, 64, 64, 64)),
    "flow_head": ("Conv2d(256, 2, 3, padding=1)", (8, 256, 55, 128)),
    "colour_head": ("Conv2d(64, 3, 9, padding=4); Tanh()", (8, 64, 250, 250)),
    "depthwise_13": ("Conv2d(256, 256, 13, padding=6, groups=256); GELU()", (64, 256, 28, 28)),
    "depthwise_31": ("Conv2d(128, 128, 31, padding=15, groups=128)", (32, 128, 56, 56)),
    "depthwise_127_taps": ("Conv1d(512, 512, 127, padding=63, groups=512)", (16, 512, 2000)),
    "pool_13": ("MaxPool2d(13, 1, 6)", (32, 512, 40, 40)),
    "dilated": (
        "Conv2d(2048, 256, 3, padding=12, dilation=12, bias=False); BatchNorm2d(256); ReLU()",
        (4, 2048, 33, 33),
    ),
    "one_small_image": ("Conv2d(512, 512, 3, padding=1); ReLU()", (1, 512, 7, 7)),
    "patches": ("Conv2d(3, 768, 16, 16)", (64, 3, 224, 224)),
    "groups_of_8": ("Conv2d(256, 256, 3, padding=1, groups=32); ReLU()", (64, 256, 28, 28)),
}
FLOAT16 = {
    "volume_head": ("Conv3d(32, 2, 3, padding=1); Softmax(1)", (2, 32, 96, 96, 96)),
    "wide_softmax": ("Conv2d(16, 512, 3, bias=False); Softmax(1)", (32, 16, 64, 64)),
}
BFLOAT16 = {"deep": ("Conv2d(256, 256, 3, padding=1); SiLU()", (32, 256, 56, 56))}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for dtype, problems in (("float32", FLOAT32), ("float16", FLOAT16), ("bfloat16", BFLOAT16)):
        for name, (text, shape) in problems.items():
            layers = text.split("; ")
            imported = ", ".join(layer.partition("(")[0] for layer in layers)
            source = PROBLEM.format(imported=imported, layers=", ".join(layers), shape=shape, dtype=dtype)
            (folder / f"{name}.py").write_text(source)


if __name__ == "__main__":
    main()
