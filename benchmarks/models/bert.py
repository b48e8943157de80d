"""BERT-base from transformers, with seeded weights."""

import torch
from transformers import BertConfig, BertModel


class Model(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.network = BertModel(BertConfig())

    def forward(self, tokens: torch.Tensor, mask: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return self.network(tokens, mask).to_tuple()


def get_inputs() -> list[torch.Tensor]:
    return [torch.randint(30000, (1, 64)), (torch.arange(64) < 50).long()[None]]
