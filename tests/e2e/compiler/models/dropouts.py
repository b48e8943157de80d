"""Dropout at each width of PyTorch's own kernel, past one sweep of its threads, and around another draw."""

import torch
from torch.nn.functional import dropout


class Model(torch.nn.Module):
    def forward(self, x, odd):
        return (
            dropout(x, 0.3).softmax(1),
            dropout(x.half(), 0.5),
            dropout(x[:9].double(), 0.1),
            dropout(x.t(), 0.2),
            dropout(x[:, ::3], 0.2),
            odd + torch.rand_like(odd),
            dropout(odd, 0.9),
            dropout(odd[:2].clone(), 0.4),
        )


def get_inputs():
    return [torch.randn(2400, 1000), torch.randn(7, 33)]
