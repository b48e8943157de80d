"""The model that ENGINE_MODEL names, for benchmarks/engines.py."""

import os
import random
from pathlib import Path
from typing import Any

import skimage.data
import torch
import transformers

NAME = os.environ["ENGINE_MODEL"]
CHECKPOINTS = {
    "resnet50": "microsoft/resnet-50",
    "vit": "google/vit-base-patch16-224",
    "bert": "google-bert/bert-base-uncased",
}
TOKENS = 128


def photograph() -> torch.Tensor:
    whole = random.choice(
        [skimage.data.astronaut, skimage.data.chelsea, skimage.data.coffee, skimage.data.rocket]
    )()
    top, left = (random.randrange(extent - 224) for extent in whole.shape[:2])
    return (
        torch.from_numpy(whole[top : top + 224, left : left + 224].copy()).permute(2, 0, 1)[None] / 127.5 - 1
    )


def seeded_mobilenet() -> torch.nn.Module:
    """With the statistics of real images in its batch norms, without which its activations vanish."""
    model = transformers.MobileNetV2ForImageClassification(transformers.MobileNetV2Config(num_labels=1000))
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    model.train()(torch.cat([photograph() for _ in range(8)]))
    return model


class Model(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        kind = transformers.AutoModel if NAME == "bert" else transformers.AutoModelForImageClassification
        name = CHECKPOINTS.get(NAME)
        self.net = kind.from_pretrained(name, use_kernels=False) if name else seeded_mobilenet()

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.net(*inputs)[0]


def get_fwd_args() -> tuple[torch.Tensor, ...]:
    if NAME != "bert":
        return (photograph(),)
    paragraphs = (Path(__file__).parents[2] / "docs/architecture.md").read_text().split("\n\n")
    text = random.choice([each for each in paragraphs if len(each) > 200 and each[0].isalpha()])
    tokenizer = transformers.AutoTokenizer.from_pretrained(CHECKPOINTS[NAME])
    tokens = tokenizer(text, padding="max_length", truncation=True, max_length=TOKENS, return_tensors="pt")
    return tokens["input_ids"], tokens["attention_mask"]
