"""Recurrent layers, at widths that fill no vector, and that need one block, a cluster or memory on a GPU."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.stacked = nn.LSTM(6, 19, num_layers=2, bidirectional=True, batch_first=True)
        self.gru = nn.GRU(6, 131, bias=False)
        self.wide = nn.LSTM(6, 170)
        self.uneven = nn.LSTM(6, 161).double()  # The last block of its cluster has no unit.
        self.relu = nn.RNN(6, 3, nonlinearity="relu", bidirectional=True).double()
        self.tanh = nn.RNN(6, 40).half()
        self.projected = nn.LSTM(6, 5, proj_size=2, bidirectional=True)

    def forward(self, x, first):
        return (
            self.stacked(x.transpose(0, 1), (first, first.cos())),
            self.gru(x)[0],
            self.wide(x[:, :1])[1][1],
            self.uneven(x[:, :1].double())[0],
            self.relu(x.double()),
            self.tanh(x.half())[0],
            self.projected(x[:2]),
        )


def get_inputs():
    return [torch.randn(4, 5, 6), torch.randn(4, 5, 19)]
