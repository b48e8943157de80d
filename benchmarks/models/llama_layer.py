"""One of Llama's decoder layers from transformers, in bfloat16 with seeded weights."""

import torch
from transformers import LlamaConfig, LlamaModel


class Model(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        sizes = {
            "hidden_size": 1024,
            "intermediate_size": 2816,
            "num_attention_heads": 16,
            "num_key_value_heads": 4,
        }
        config = LlamaConfig(num_hidden_layers=1, vocab_size=16, use_cache=False, **sizes)
        self.network = LlamaModel(config).bfloat16()

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        return self.network(inputs_embeds=states).last_hidden_state


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(1, 8, 1024, dtype=torch.bfloat16)]
