"""Recurrent layers whose weights fit neither a cluster's registers nor a core's cache."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru, self.lstm = nn.GRU(6, 451, bidirectional=True), nn.LSTM(6, 387)

    def forward(self, x):
        return self.gru(x), self.lstm(x[:, :1])


def get_inputs():
    return [torch.randn(3, 17, 6)]
