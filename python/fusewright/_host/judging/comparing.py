"""Applies the one comparison to each output, against the best reference that fits in memory."""

import contextlib
from typing import Any

import torch

from .. import instruments, tf32
from ..running_statistics import settle_together
from .study import Study
from .truth import Float64Reference, Tensors, part_count, ways_to_slice

Comparisons = dict[str, dict[str, Any]]


class Comparing:
    """`slack` is the `Slack` of src/judge/trials.h."""

    def __init__(self, study: Study, uses_tf32: bool, memory_limit: int) -> None:
        self.study, self.uses_tf32, self.memory_limit = study, uses_tf32, memory_limit
        self.slack: dict[str, float] = {}
        self.pool: dict[str, list[tuple[torch.Tensor, ...]]] = {}

    def one(self, value: torch.Tensor, eager: torch.Tensor, truth: torch.Tensor, more: float = 0) -> Any:
        allowance = self.slack["share"] + more
        if (value.is_floating_point() or value.is_complex()) and value.element_size() >= 4:
            allowance += self.slack["epsilons"] * torch.finfo(value.dtype).eps
        return instruments.compare(value, eager.to(value.dtype), truth, allowance=allowance)

    def with_eager(self, values: Tensors, eager: Tensors, eagers_own_error: float) -> Comparisons:
        return {path: self.one(values[path], ours, ours, eagers_own_error) for path, ours in eager.items()}

    def with_float64(self, values: Tensors, eager: Tensors, pooling: bool) -> tuple[Comparisons, str]:
        """Also says what the values were compared with."""
        count = part_count(self.study, eager, self.memory_limit)
        outputs = {path: tensor for path, tensor in eager.items() if not path.startswith("state ")}
        slicings = ways_to_slice(self.study.inputs.tensors, outputs)
        # The reference may use what has no float64 form, or more memory than was guessed.
        with contextlib.suppress(Exception):
            reference = Float64Reference(self.study, self.uses_tf32)
            if count == 1:
                with contextlib.suppress(torch.OutOfMemoryError):
                    return self.whole(reference, values, eager, pooling), "float64"
            for sliced in slicings:
                with contextlib.suppress(Exception):
                    rest = {path: tensor for path, tensor in eager.items() if path not in outputs}
                    found = self.in_parts(reference, values, outputs, max(8, 4 * count), sliced)
                    return found | self.with_eager_alone(values, rest), "float64, in parts"
            if count == 2 and self.study.device.type == "cuda":
                return self.whole(reference, values, eager, pooling), "float64"
        return self.with_eager_alone(values, eager), "eager alone"

    def with_eager_alone(self, values: Tensors, eager: Tensors) -> Comparisons:
        def likely_error(tensor: torch.Tensor) -> float:
            if tensor.is_floating_point() and tensor.element_size() < 4:
                return 2 * torch.finfo(tensor.dtype).eps
            return tf32.LIKELY_ERROR if self.uses_tf32 else 2e-5

        return {path: self.one(values[path], ours, ours, likely_error(ours)) for path, ours in eager.items()}

    def whole(
        self, reference: Float64Reference, values: Tensors, eager: Tensors, pooling: bool
    ) -> Comparisons:
        yardstick, truth = reference.run(self.study.inputs.tensors, eager)
        found, triples = {}, {}
        for path in eager:
            three: Any = (values[path], yardstick[path], truth[path])
            if pooling:
                self.pool.setdefault(path, []).append(tuple(tensor.flatten().clone() for tensor in three))
                three = map(torch.cat, zip(*self.pool[path], strict=True))
            triples[path] = tuple(three)
            found[path] = self.one(*triples[path])
        settle_together(found, triples, self.one)
        return found

    def in_parts(
        self, reference: Float64Reference, values: Tensors, eager: Tensors, count: int, sliced: list[int]
    ) -> Comparisons:
        """Each part must pass, and the worst stands for the whole."""
        worst: Comparisons = {}
        for part, yardstick, truth in reference.parts(eager, count, sliced):
            for path in eager:
                found = self.one(values[path][part], yardstick[path], truth[path])
                found["place"] += part.start * eager[path][0].numel() * (1 + eager[path].is_complex())
                both = [found, worst.get(path, found)]
                worst[path] = max(both, key=lambda one: (not one["passed"], one["error"] or 0))
                worst[path]["largest_from_eager"] = max(one["largest_from_eager"] or 0 for one in both)
        return worst
