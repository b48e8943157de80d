"""Attention in float32, with values that pairs of float16 can hold and values that they cannot."""

import math

import torch
from torch.nn.functional import scaled_dot_product_attention


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        spread = torch.ones(5, 1, 16)
        spread[0], spread[1, :, 0] = 2.0**40, 2.0**50
        self.register_buffer("spread", spread)

    # The clamps keep huge scores away, on which any two softmaxes differ by luck.
    def forward(self, inputs):
        (qkv,), (q, k, v, bias) = inputs
        causal = scaled_dot_product_attention(
            *qkv.clamp(-4, 4).unflatten(2, (3, 1, -1)).permute(2, 0, 3, 1, 4), is_causal=True
        )
        scores = (q.clamp(-4, 4) * self.spread) @ (k.clamp(-4, 4) / self.spread).mT / 4 + bias.clamp(-4, 4)
        # Each batch is an output, so that no batch's large values hide another's errors.
        return [causal, *(each.clone() for each in scores.softmax(-1) @ v)]


def get_inputs():
    q, k, v = torch.randn(5, 65, 16), torch.randn(5, 70, 16), torch.randn(5, 70, 8)
    v[0] *= 1e-20
    v[2, 69, 3] = math.inf
    q[3, 7, 1] = math.nan
    k[4, 64:] = v[4, 64:] = 0
    return [[[torch.randn(1, 140, 3 * 72)], [q, k, v, torch.randn(65, 70)]]]
