"""GPT-2 from transformers, with seeded weights."""

import torch
from transformers import GPT2Config, GPT2LMHeadModel


class Model(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.network = GPT2LMHeadModel(GPT2Config(use_cache=False))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.network(tokens).logits


def get_inputs() -> list[torch.Tensor]:
    return [torch.randint(50000, (1, 32))]
