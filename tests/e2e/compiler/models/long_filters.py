"""Convolutions with more taps along one dimension than a word has bits."""

import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.grouped = torch.nn.Conv1d(32, 24, 128, padding=64, groups=2)
        self.strided = torch.nn.Conv1d(1, 21, 251, stride=5)
        self.transposed = torch.nn.ConvTranspose1d(9, 8, 70, stride=2)

    def forward(self, features, sound):
        return [self.grouped(features), self.strided(sound), self.transposed(features[:, :9])]


def get_inputs():
    return [torch.randn(2, 32, 75), torch.randn(2, 1, 700)]
