"""A residual sparse backbone of the kind that CenterPoint has, on the voxels of a made-up lidar sweep."""

from typing import Any

import spconv.pytorch as spconv
import torch
from torch import nn

GRID = [41, 1440, 1440]
VOXELS = 120_000


def normalised(layer: Any) -> Any:
    return spconv.SparseSequential(layer, nn.BatchNorm1d(layer.out_channels), nn.ReLU())


class Residual(spconv.SparseModule):  # type: ignore[misc]
    def __init__(self, width: int, key: str) -> None:
        super().__init__()
        self.first = normalised(spconv.SubMConv3d(width, width, 3, bias=False, indice_key=key))
        self.second = spconv.SubMConv3d(width, width, 3, bias=False, indice_key=key)
        self.norm = nn.BatchNorm1d(width)

    def forward(self, x: Any) -> Any:
        return x.replace_feature((self.norm(self.second(self.first(x)).features) + x.features).relu())


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        layers = [normalised(spconv.SubMConv3d(5, 16, 3, bias=False, indice_key="16"))]
        for width in (16, 32, 64, 128):
            if width > 16:
                padding = (0, 1, 1) if width == 128 else 1
                layers.append(normalised(spconv.SparseConv3d(width // 2, width, 3, 2, padding, bias=False)))
            layers += [Residual(width, str(width)), Residual(width, str(width))]
        layers.append(normalised(spconv.SparseConv3d(128, 128, (3, 1, 1), (2, 1, 1), bias=False)))
        self.layers = spconv.SparseSequential(*layers)

    def forward(self, features: torch.Tensor, coords: torch.Tensor) -> Any:
        return self.layers(spconv.SparseConvTensor(features, coords, GRID, batch_size=1)).dense()


def get_fwd_args() -> tuple[torch.Tensor, torch.Tensor]:
    """Sixty-four beams, each ended by the ground or by the wall of its sector."""
    bearing = torch.rand(600_000) * 2 * torch.pi
    slope = torch.linspace(-0.4, 0.04, 64)[torch.randint(64, bearing.shape)]
    wall = (8 + 45 * torch.rand(90))[(bearing / (2 * torch.pi) * 89).long()]
    reach = torch.minimum(wall, 1.8 / (-slope).clamp(min=1e-3)) + 0.08 * torch.randn_like(bearing)
    cells = [
        (reach * slope + 5) / 0.2,
        reach * bearing.sin() / 0.075 + 720,
        reach * bearing.cos() / 0.075 + 720,
    ]
    coords = torch.stack([torch.zeros_like(reach), *cells], 1).int().unique(dim=0)
    coords = coords[torch.randperm(len(coords))[:VOXELS]]
    return torch.randn(len(coords), 5), coords
