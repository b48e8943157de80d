#!/usr/bin/env python3
"""Generates modules for transformers' matmuls, with no library calls, and times them beside their peers.

    benchmarks/matmuls.py plain gelu swiglu int4 float8

`plain` (bfloat16) and `float8` meet cuBLAS. `gelu` adds a bias and GELU to the encoders' shapes, and `swiglu`
gates the decoders'; both meet max-autotune. `int4` meets PyTorch's int4 kernel and dense cuBLAS.
"""

import functools

import torch
from quantised_matmul import pytorch_int4
from racing import Case, Runners, compiled, parser_for, race

# Rows, columns and depth: from BERT-base, ViT-L and GPT-2 XL, and from Llama models of 7B to 70B.
ENCODERS = [(8192, 2304, 768), (8192, 3072, 768), (8192, 768, 3072), (6304, 4096, 1024), (4096, 6400, 1600)]
DECODERS = [
    (4096, 4096, 4096),
    (4096, 11008, 4096),
    (2048, 4096, 14336),
    (512, 14336, 4096),
    (2048, 8192, 8192),
]
INT4_ROWS, INT4_COLUMNS, INT4_DEPTH, GROUP = (1, 16, 32, 256), 12288, 4096, 128
MODEL = """import torch
from torch.nn.functional import gelu, linear, silu

M, N, K, G, BF16, E4M3 = {m}, {n}, {k}, {group}, torch.bfloat16, torch.float8_e4m3fn

def normal(*shape, dtype=BF16):
    return (torch.randn(shape) / 8).to(dtype)

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        for name, value in dict({weights}).items():
            self.register_buffer(name, value)

    def forward(self, x):
        return {formula}

def get_inputs():
    return [torch.randn(M, K).to({dtype})]
"""
LAYERS = {
    "plain": ("w=normal(N, K)", "linear(x, self.w)"),
    "gelu": ("w=normal(N, K), b=normal(N)", "gelu(linear(x, self.w, self.b))"),
    "swiglu": ("w=normal(N, K), v=normal(N, K)", "silu(linear(x, self.w)) * linear(x, self.v)"),
    "float8": (
        "w=normal(N, K, dtype=E4M3), s=torch.ones(())",
        "torch._scaled_mm(x, self.w.T, self.s, self.s, out_dtype=BF16)",
    ),
    "int4": (
        "q=torch.randint(256, (K // 2, N)).byte(), s=normal(K // G, 1, N), z=normal(K // G, 1, N) + 8",
        "x @ ((torch.stack([self.q & 15, self.q >> 4], 1).view(-1, G, N) - self.z) * self.s).view(K, N)",
    ),
}


def source_of(layer: str, m: int, n: int, k: int) -> str:
    weights, formula = LAYERS[layer]
    dtype = "E4M3" if layer == "float8" else "BF16"
    return MODEL.format(m=m, n=n, k=k, group=GROUP, weights=weights, formula=formula, dtype=dtype)


def library(model: torch.nn.Module) -> Runners:
    return {"cuBLAS": model}


def autotuned(model: torch.nn.Module) -> Runners:
    return {"eager": model, "max-autotune": compiled(model, "max-autotune-no-cudagraphs")}


def int4_peers(rows: int, _: torch.nn.Module) -> Runners:
    dense = torch.randn(INT4_COLUMNS, INT4_DEPTH, device="cuda", dtype=torch.bfloat16)
    packed = pytorch_int4(dense[:rows], INT4_COLUMNS, GROUP)
    return {"int4": lambda _: packed(), "dense": lambda x: x @ dense.T}


def cases_of(kind: str) -> list[Case]:
    if kind == "int4":
        return [
            Case(
                kind,
                f"{m} rows",
                source_of(kind, m, INT4_COLUMNS, INT4_DEPTH),
                functools.partial(int4_peers, m),
            )
            for m in INT4_ROWS
        ]
    shapes, peers = {
        "plain": (ENCODERS + DECODERS, library),
        "gelu": (ENCODERS, autotuned),
        "swiglu": (DECODERS, autotuned),
        "float8": (DECODERS[:3], library),
    }[kind]
    return [Case(kind, "x".join(map(str, shape)), source_of(kind, *shape), peers) for shape in shapes]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("kinds", nargs="+", choices=list(LAYERS))
    options = parser.parse_args()
    race(options, [case for kind in options.kinds for case in cases_of(kind)])


if __name__ == "__main__":
    main()
