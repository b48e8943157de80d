"""Each kind of sparse layer."""

import os

os.environ["CUDA_VISIBLE_DEVICES"] = ""

import spconv.pytorch as spconv
import torch
from torch import nn

GRID = [9, 20, 21]


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = spconv.SparseSequential(
            spconv.SubMConv3d(4, 8, 3, indice_key="fine"), nn.BatchNorm1d(8), nn.ReLU()
        )
        self.again = spconv.SubMConv3d(8, 8, 3, bias=False, indice_key="fine")
        self.down = spconv.SparseConv3d(8, 16, 3, stride=2, padding=(0, 1, 1), indice_key="down")
        self.point = spconv.SparseSequential(nn.BatchNorm1d(16), spconv.SubMConv3d(16, 12, 1))
        self.up = spconv.SparseInverseConv3d(12, 4, 3, indice_key="down")
        self.pool = spconv.SparseMaxPool3d(2, 2)
        self.flat = spconv.SparseConv2d(4, 3, (3, 2), stride=(1, 2), dilation=(2, 1), padding=1)

    def forward(self, features, coords):
        x = self.stem(spconv.SparseConvTensor(features, coords, GRID, batch_size=2))
        x = x.replace_feature(x.features + self.again(x).features)
        coarse = self.point(self.down(x))
        plane = torch.stack([coords[:, 0], coords[:, 1], coords[:, 2] * GRID[2] + coords[:, 3]], 1)
        flat = self.flat(spconv.SparseConvTensor(features, plane, [GRID[0], GRID[1] * GRID[2]], batch_size=2))
        return {
            "coarse": coarse,
            "fine": self.up(coarse).features,
            "map": self.pool(coarse).dense(),
            "flat": flat,
        }


def get_fwd_args():
    cells = torch.randperm(2 * GRID[0] * GRID[1] * GRID[2])[: int(torch.randint(200, 400, ()))]
    return torch.randn(len(cells), 4), torch.stack(torch.unravel_index(cells, (2, *GRID)), 1).int()
