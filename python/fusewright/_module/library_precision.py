from collections.abc import Callable
from typing import Any

import torch


def with_fp32_precision(precision: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """Has the PyTorch calls in `function` use TF32 or not, whatever the process has set."""
    cudnn: Any = torch.backends.cudnn
    settings = (torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn)

    def run(*arguments: Any) -> Any:
        changed = [(each, each.fp32_precision) for each in settings if each.fp32_precision != precision]
        for each, _ in changed:
            each.fp32_precision = precision
        try:
            return function(*arguments)
        finally:
            for each, before in changed:
                each.fp32_precision = before

    return run
