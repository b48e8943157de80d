"""ResNet-18 from transformers, with seeded weights."""

import torch
from transformers import ResNetConfig, ResNetForImageClassification


class Model(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        config = ResNetConfig(
            layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], num_labels=1000
        )
        self.network = ResNetForImageClassification(config)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.network(images).logits


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(1, 3, 224, 224)]
