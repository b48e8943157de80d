import functools
from collections.abc import Callable
from typing import Any

import torch


def aligned(size: int) -> int:
    return (size // 256 + 1) * 256


class LaunchSequence:
    """Kernels that follow each other, with the temporaries between them laid out in one block.

    `steps` takes a function to launch with, the block's address, the other addresses and the free sizes, and
    gives the block's end. The block comes from PyTorch at each call, so calls on other streams or threads
    never share one, and nothing is held between calls.
    """

    def __init__(self, steps: Callable[..., int]) -> None:
        self.steps = steps
        self.scratch_bytes = functools.lru_cache(256)(
            lambda count, sizes: steps(lambda *_: None, 0, *[0] * count, *sizes)
        )

    def __call__(self, kernels: Any, device: torch.device, sizes: tuple[int, ...], *pointers: int) -> None:
        scratch = torch.empty(self.scratch_bytes(len(pointers), sizes), dtype=torch.uint8, device=device)
        kernels.replay(self.steps, (scratch.data_ptr(), *pointers, *sizes))
