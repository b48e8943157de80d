"""Settles a dispute in float64: whole where that fits in memory, and else a part of the batch at a time."""

import contextlib
import gc
from collections.abc import Iterator

import torch

from .. import instruments
from ..references import run_in_float64, widen_weights, widened
from ..tf32 import Tf32Factors
from .observation import kilobytes_in
from .study import Study, only_tensors

Tensors = dict[str, torch.Tensor]
BYTES_PER_ELEMENT = 8 * 4  # A float64 model holds about four tensors the size of its data.


@contextlib.contextmanager
def float64_by_default() -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


def free_bytes(device: torch.device, limit: int) -> int:
    if device.type == "cpu":
        return min(limit, kilobytes_in("/proc/meminfo", "MemAvailable"))
    return torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved() - torch.cuda.memory_allocated()


class Float64Reference:
    def __init__(self, study: Study, uses_tf32: bool) -> None:
        self.study, self.uses_tf32 = study, uses_tf32
        model = study.model_copy()
        self.wide = widen_weights(model) if study.problem.kernelbench else model

    def run(self, tensors: list[torch.Tensor], eager: Tensors) -> tuple[Tensors, Tensors]:
        """The yardstick, which is eager with TF32 where that is allowed, and the truth."""
        if self.uses_tf32:
            rounded = only_tensors(Tf32Factors().run(self.study.run, tensors)[1])
            eager = {path: rounded[path] for path in eager}
        with float64_by_default():
            truth = run_in_float64(
                lambda *wide: self.study.run(list(wide), model=self.wide)[1], widened(tensors)
            )
        if any(truth[path].shape != tensor.shape for path, tensor in eager.items()):
            raise ValueError("the float64 result has another shape")
        return eager, {path: truth[path] for path in eager}

    def parts(
        self, eager: Tensors, count: int, sliced: list[int]
    ) -> Iterator[tuple[slice, Tensors, Tensors]]:
        """Raises if the rows of a batch turn out to depend on each other."""
        tensors = self.study.inputs.tensors
        rows = len(tensors[sliced[0]])
        step = max(1, rows // count)
        for start in range(0, rows, step):
            part = slice(start, start + step)
            inputs = [tensor[part] if index in sliced else tensor for index, tensor in enumerate(tensors)]
            own = {path: tensor[part] for path, tensor in eager.items()}
            gc.collect()
            yardstick, truth = self.run(inputs, own)
            for path, tensor in own.items():
                close = 2e-3 if self.uses_tf32 else 1e-4 if tensor.element_size() >= 4 else 3e-2
                if instruments.compare(tensor, tensor, truth[path])["eager_error"] > close:
                    raise ValueError("a part of the batch gives other rows than the whole")
            yield part, yardstick, truth


def ways_to_slice(tensors: list[torch.Tensor], eager: Tensors) -> list[list[int]]:
    rows = {len(tensor) if tensor.dim() else 0 for tensor in eager.values()}
    batched = [index for index, tensor in enumerate(tensors) if tensor.dim() and {len(tensor)} == rows]
    return [batched, batched[:1]][: len(batched)]


def part_count(study: Study, eager: Tensors, memory_limit: int) -> int:
    elements = sum(tensor.numel() for tensor in (*study.inputs.tensors, *eager.values()))
    elements = max(elements, study.most_elements)
    return int(elements * BYTES_PER_ELEMENT // max(free_bytes(study.device, memory_limit), 1)) + 1
