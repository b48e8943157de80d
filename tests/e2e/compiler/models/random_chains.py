"""Seeded random chains of operators, which reach combinations that nobody would think to write."""

import os
import random

import torch
from torch import nn
from torch.nn import functional as f

SEED = int(os.environ.get("CHAIN_SEED", "0"))
SHAPES = [(4, 6, 8), (3, 5, 7), (2, 16, 40), (1, 33, 12), (6, 2, 130)]
CHAINS = 14


def assigned(x, dimension, choose):
    result, start, step = x.clone(), choose.randrange(2), choose.choice([1, 2, 3])
    result.movedim(dimension, 0)[start::step] = x.flip(dimension).movedim(dimension, 0)[start::step] * 2
    return result


def step(x, earlier, weights, choose):
    d = choose.randrange(3)
    weight = weights[: x.shape[d]].view([-1 if each == d else 1 for each in range(3)])
    other = choose.choice([each for each in earlier if each.shape == x.shape])
    return choose.choice(
        [
            lambda: x.tanh() + other,
            lambda: x * weight.sigmoid().rsqrt() + weight,
            lambda: x.permute(choose.sample(range(3), 3)),
            lambda: x.reshape(choose.sample(list(x.shape), 3)),
            lambda: x.flatten(0, 1).unsqueeze(d),
            lambda: x.softmax(d) * x.shape[d],
            lambda: x - x.mean(d, keepdim=True) / 2,
            lambda: x.amax(d, keepdim=True) + other,
            lambda: x.sum(choose.sample(range(3), 2), keepdim=True).sin() + x,
            lambda: x.square().mean(d, keepdim=True),
            lambda: f.layer_norm(x + weights[: x.shape[2]], x.shape[2:], eps=0.1),
            lambda: torch.cat([x, other.cos()], d) if x.shape[d] < 100 else x.narrow(d, 3, 50),
            lambda: x.narrow(d, x.shape[d] // 3, (x.shape[d] + 1) // 2),
            lambda: assigned(x, d, choose),
            lambda: f.pad(x, (1, 2), value=0.5).roll(1, d),
            lambda: f.max_pool1d(x, 3, 2, 1),
            lambda: x @ weights[: x.shape[2] * 8].view(-1, 8) / 4,
            lambda: x @ other.transpose(1, 2) / x.shape[2] if x.shape[1] < 40 else x,
        ]
    )()


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.weights = nn.Parameter(torch.randn(20000))

    def forward(self, inputs):
        choose, outputs = random.Random(SEED), []
        for _ in range(CHAINS):
            values = [choose.choice(inputs)]
            for _ in range(6):
                values.append(step(values[-1], values, self.weights, choose))
            outputs += [values[-1], choose.choice(values)]
        return outputs


def get_inputs():
    return [[torch.randn(shape) for shape in SHAPES]]
