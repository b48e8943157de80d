"""A float32 matmul of 1024 cubed. With `--no-library`, it times the generated kernel beside PyTorch's."""

import torch


class Model(torch.nn.Module):
    def forward(self, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return a @ b


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(1024, 1024), torch.randn(1024, 1024)]
