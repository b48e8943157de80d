"""ResNet-50 from torchvision, with seeded weights."""

import torch
import torchvision


class Model(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.network = torchvision.models.resnet50()

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.network(images)


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(32, 3, 224, 224)]
