"""Attention as people write it, with inputs that reach its corners."""

import math

import torch
from torch.nn.functional import scaled_dot_product_attention


def distances(q, k):
    return torch.arange(q.shape[-2])[:, None] - torch.arange(k.shape[-2])


def causal_with_grouped_heads(q, k, v):
    mixed = scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
    return mixed.transpose(1, 2).flatten(2)


def masked_from_one_projection(qkv, seen):
    q, k, v = qkv.unflatten(2, (3, 1, -1)).permute(2, 0, 3, 1, 4)
    return scaled_dot_product_attention(q, k, v, seen)


def capped_in_a_window(q, k, v):
    scores = 5 * torch.tanh(q @ k.mT / math.sqrt(q.shape[-1]) / 5)
    scores = scores.masked_fill((distances(q, k) + 150).abs() > 40, -math.inf)
    return scores.softmax(-1) @ v


def with_slopes_and_padding(q, k_transposed, v, slopes, padding):
    scores = (q * 0.2) @ k_transposed - slopes[:, None, None] * distances(q, v).abs() + padding
    return scores.softmax(-1, dtype=torch.float32).to(v.dtype) @ v


def decoding(q, k, v, lengths):
    k, v = (each.repeat_interleave(2, 1) for each in (k, v))
    scores = torch.einsum("bhqd,bhkd->bhqk", q, k) * 0.1
    scores = scores.where(torch.arange(k.shape[2]) < lengths[:, None, None, None], -math.inf)
    powers = (scores - scores.amax(-1, keepdim=True)).exp()
    weights = powers / powers.sum(-1, keepdim=True)
    return weights.where(~weights.isnan(), 0) @ v


def huge_scores(q, k, v):
    return (q @ k.mT).softmax(-1) @ v


def cases():
    def bfloat(*shape):
        return torch.randn(shape).bfloat16()

    def half(*shape):
        return torch.randn(shape).half()

    seen = torch.rand(70, 70) < 0.5
    seen[3] = False
    padding = torch.zeros(2, 1, 1, 67).bfloat16()
    padding[0, ..., 50:] = padding[1] = torch.finfo(torch.bfloat16).min
    slopes = torch.tensor([0.25]).bfloat16()
    return {
        causal_with_grouped_heads: [bfloat(1, 2, 270, 16), bfloat(1, 1, 270, 16), bfloat(1, 1, 270, 16)],
        masked_from_one_projection: [half(1, 70, 3 * 72), seen],
        # The last rows' windows hold no key.
        capped_in_a_window: [half(1, 140, 24), half(1, 240, 24), half(1, 240, 40)],
        with_slopes_and_padding: [
            bfloat(2, 1, 65, 8),
            bfloat(2, 1, 8, 67),
            bfloat(2, 1, 67, 8),
            slopes,
            padding,
        ],
        decoding: [half(3, 2, 1, 32), half(3, 1, 300, 32), half(3, 1, 300, 32), torch.tensor([300, 0, 41])],
        huge_scores: [bfloat(64, 8) * 2**17, bfloat(64, 8) * 2**17, bfloat(64, 8)],
    }


class Model(torch.nn.Module):
    def forward(self, inputs):
        functions = [
            causal_with_grouped_heads,
            masked_from_one_projection,
            capped_in_a_window,
            with_slopes_and_padding,
            decoding,
            huge_scores,
        ]
        with torch.device(inputs[0][0].device):
            return [function(*each) for function, each in zip(functions, inputs, strict=True)]


def get_inputs():
    return [list(cases().values())]
