"""The reference in eager mode with `torch.backends.cudnn.benchmark` on."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

# PyTorch keeps the algorithm for a shape per thread, however it was chosen. On the plain baseline's thread,
# whichever of the two ran first would choose for both.
own_thread = ThreadPoolExecutor(1)


def with_cudnn_benchmark(model: Callable[..., Any], device: torch.device, *arguments: Any) -> Any:
    def run() -> Any:
        if device.type == "cuda":
            torch.cuda.set_device(device)
        with torch.no_grad():
            return model(*arguments)

    before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
    try:
        return own_thread.submit(run).result()
    finally:
        torch.backends.cudnn.benchmark = before
