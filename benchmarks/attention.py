#!/usr/bin/env python3
"""Generates a module for each attention, with no library calls, and times it beside its peers on the GPU.

    benchmarks/attention.py plain causal capped --heads 64 128 --lengths 1024 2048 4096 8192

Every case has 16384 tokens and 2048 features in all. The peers are each back end of
scaled_dot_product_attention, or for a score function that it cannot take, eager and torch.compile.
"""

import functools
import itertools

import torch
from racing import Case, Runners, compiled, parser_for, race
from torch.nn.attention import SDPBackend, sdpa_kernel

TOKENS, FEATURES = 16384, 2048
FUSED_BY_PYTORCH = {
    "plain": "scaled_dot_product_attention(q, k, v)",
    "causal": "scaled_dot_product_attention(q, k, v, is_causal=True)",
    "decoding": "scaled_dot_product_attention(q, k, v, enable_gqa=True)",
}
FORMULAS = FUSED_BY_PYTORCH | {
    "capped": "(30 * (q @ k.mT * (q.shape[-1] ** -0.5 / 30)).tanh()).softmax(-1) @ v"
}
BACK_ENDS = (SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION)
MODEL = """import torch
from torch.nn.functional import scaled_dot_product_attention

class Model(torch.nn.Module):
    def forward(self, q, k, v):
        return {formula}

def get_inputs():
    return [torch.randn(shape, dtype=torch.{dtype}) for shape in {shapes}]
"""


def shapes_of(kind: str, head: int, length: int) -> list[tuple[int, ...]]:
    batch, heads = TOKENS // length, FEATURES // head
    if kind == "decoding":
        return [(batch, heads, 1, head), *2 * [(batch, heads // 4, length, head)]]
    # The peers of a capped attention store its scores, so it is smaller.
    return 3 * [(batch, heads // 8 if kind == "capped" else heads, length, head)]


def with_back_end(back_end: SDPBackend, model: torch.nn.Module, *inputs: torch.Tensor) -> object:
    with sdpa_kernel(back_end):
        return model(*inputs)


def back_ends_of(model: torch.nn.Module) -> Runners:
    return {
        each.name.split("_")[0].lower(): functools.partial(with_back_end, each, model) for each in BACK_ENDS
    }


def plain_peers(model: torch.nn.Module) -> Runners:
    return {"eager": model, "torch.compile": compiled(model)}


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("kinds", nargs="+", choices=FORMULAS)
    parser.add_argument("--heads", nargs="+", type=int, default=[64, 128], help="features of a head")
    parser.add_argument("--lengths", nargs="+", type=int, default=[1024, 2048, 4096, 8192])
    parser.add_argument("--dtype", default="bfloat16", choices=["bfloat16", "float16", "float32"])
    options = parser.parse_args()
    cases = [
        Case(
            kind,
            f"head={head} length={length}",
            MODEL.format(formula=FORMULAS[kind], dtype=options.dtype, shapes=shapes_of(kind, head, length)),
            back_ends_of if kind in FUSED_BY_PYTORCH else plain_peers,
        )
        for kind, head, length in itertools.product(options.kinds, options.heads, options.lengths)
    ]
    race(options, cases)


if __name__ == "__main__":
    main()
