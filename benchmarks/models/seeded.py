"""The model and batch that ENGINE_MODEL names, as in resnet50-32, for benchmarks/engine_speed.py."""

import os
from typing import Any

import torch

NAME, _, BATCH = os.environ["ENGINE_MODEL"].partition("-")
IMAGE_MODELS = {"resnet50": "resnet50", "mobilenet": "mobilenet_v2", "vit": "vit_b_16"}
TOKENS = 128


def image_model() -> torch.nn.Module:
    """As built, one's batch norms let its activations vanish, and another's last layer is all zeros."""
    import torchvision

    model: torch.nn.Module = torchvision.models.get_model(IMAGE_MODELS[NAME])
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
        if isinstance(layer, torch.nn.Linear) and not layer.weight.any():
            layer.reset_parameters()
    if NAME != "vit":
        with torch.no_grad():
            model.train()(torch.randn(4, 3, 224, 224))
    return model


def text_model() -> Any:
    import transformers

    return transformers.BertModel(transformers.BertConfig(), add_pooling_layer=False)


class Model(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.net = image_model() if NAME in IMAGE_MODELS else text_model()

    def forward(self, x: torch.Tensor) -> Any:
        return self.net(x) if NAME in IMAGE_MODELS else self.net(x)[0]


def get_fwd_args() -> tuple[torch.Tensor]:
    if NAME in IMAGE_MODELS:
        return (torch.randn(int(BATCH), 3, 224, 224),)
    return (torch.randint(30_000, (int(BATCH), TOKENS)),)
