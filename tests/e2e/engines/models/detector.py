"""Points to voxels by a scatter-mean, and a heat map to its best places."""

import spconv.pytorch as spconv
import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = spconv.SubMConv2d(4, 3, 3)

    def forward(self, points):
        cells, voxel_of = torch.unique(
            (points[:, 0] * 8).int() * 8 + (points[:, 1] * 8).int(), return_inverse=True
        )
        features = torch.zeros(cells.shape[0], 4).scatter_reduce_(
            0, voxel_of[:, None].expand(-1, 4), points, "mean", include_self=False
        )
        coords = torch.stack([cells * 0, cells // 8, cells % 8], 1)
        heat = self.layer(spconv.SparseConvTensor(features, coords, [8, 8], 1)).dense().flatten()
        return features, heat.topk(5), (heat > 0.1).nonzero()


def get_fwd_args():
    return (torch.rand(int(torch.randint(60, 100, ())), 4),)
