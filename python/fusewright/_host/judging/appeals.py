"""Second looks at a result that failed, for the places where more than one answer is right."""

from typing import Any

import torch

from ..references import LightMode, tensors_in
from .families import is_variable
from .study import Study, only_tensors

Tensors = dict[str, torch.Tensor]
ORDERS = ("sort", "argsort", "topk")
PICKS = ("argmax", "argmin", "max", "min", "median", "nanmedian", "kthvalue", "mode", "cummax", "cummin")
POOLS = {"max_pool2d_with_indices": 2, "adaptive_max_pool2d": 2, "max_pool3d_with_indices": 3}
MOST_ON_AN_EDGE = 1e-3  # The share of elements that may be excused for lying on a discontinuity.


class Choice:
    """Indices that an operator chose from `source` along `dim`."""

    def __init__(self, source: torch.Tensor, dim: int, indices: torch.Tensor, distinct: bool) -> None:
        self.source, self.dim, self.distinct = source.clone(), dim, distinct
        self.indices = indices.unsqueeze(dim) if indices.dim() < source.dim() else indices

    def equally_good(self, theirs: torch.Tensor, computed: bool) -> torch.Tensor:
        """Where their index picks the same value. A value that was computed carries rounding errors."""
        theirs = theirs.reshape(self.indices.shape).long()
        inside = theirs.clamp(0, self.source.shape[self.dim] - 1)
        picked, best = (self.source.gather(self.dim, indices) for indices in (inside, self.indices))
        good = (inside == theirs) & (picked == best)
        if computed and self.source.is_floating_point():
            epsilons = 64 if self.source.element_size() >= 4 else 2
            scale = self.source.nan_to_num(0, 0, 0).abs().amax(self.dim, keepdim=True)
            good |= (inside == theirs) & (
                (picked - best).abs() <= epsilons * torch.finfo(best.dtype).eps * scale
            )
        if self.distinct:
            good &= (theirs.sort(self.dim).values.diff(dim=self.dim) != 0).all(self.dim, keepdim=True)
        return good


class Choices(LightMode):
    def __init__(self, inputs: list[torch.Tensor]) -> None:
        super().__init__()
        self.given = {tensor.untyped_storage().data_ptr() for tensor in inputs}
        self.made: list[tuple[Choice, bool]] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **(kwargs or {})), func.overloadpacket.__name__
        if name not in (*ORDERS, *PICKS, *POOLS):
            return result
        named = {argument.name: argument.default_value for argument in func._schema.arguments}
        named |= dict(zip(named, args, strict=False)) | (kwargs or {})
        source, outputs = args[0], tensors_in(result)
        if named.get("stable") or source.dim() == 0 or (len(outputs) == 1 and not name.startswith("arg")):
            return result
        computed = source.untyped_storage().data_ptr() not in self.given
        indices, dim = outputs[-1], named.get("dim")
        if name in POOLS:
            source, indices, dim = source.flatten(-POOLS[name]), indices.flatten(-POOLS[name]), -1
        elif dim is None:
            source, indices, dim = source.flatten(), indices.flatten(), 0
        self.made.append((Choice(source, dim, indices, name in ORDERS), computed))
        return result


def settle_ties(study: Study, values: Tensors, eager: Tensors) -> Tensors:
    """The values, with eager's index wherever theirs is as good."""
    with Choices(study.inputs.tensors) as choices:
        study.run(study.inputs.tensors)
    settled = dict(values)
    for path, ours in eager.items():
        for choice, computed in choices.made:
            if choice.indices.numel() == ours.numel() and (choice.indices.reshape(ours.shape) == ours).all():
                good = choice.equally_good(values[path], computed).reshape(ours.shape)
                settled[path] = torch.where(good & (values[path] == values[path].long()), ours, values[path])
    return settled


def settle_edges(study: Study, values: Tensors, eager: Tensors) -> Tensors:
    """The values, with eager's wherever inputs a few roundings away make the reference jump to theirs."""
    excused = {path: torch.zeros_like(tensor, dtype=torch.bool) for path, tensor in eager.items()}
    for seed in range(3):
        for sign in (1, -1):
            torch.manual_seed(seed)
            nudged = [
                nudge(tensor, sign) if is_variable(tensor) else tensor for tensor in study.inputs.tensors
            ]
            for path, other in only_tensors(study.run(nudged)[1]).items():
                if path in eager and other.shape == eager[path].shape and not other.is_complex():
                    jump = (other.float() - eager[path].float()).abs()
                    excused[path] |= (values[path].float() - other.float()).abs() < jump / 64
    return {
        path: torch.where(excused[path], eager[path], value)
        if excused[path].sum() <= MOST_ON_AN_EDGE * value.numel()
        else value
        for path, value in values.items()
    }


def nudge(tensor: torch.Tensor, sign: int) -> torch.Tensor:
    epsilons = 16 if tensor.element_size() >= 4 else 1
    return tensor * (1 + sign * epsilons * torch.finfo(tensor.dtype).eps * torch.randn_like(tensor))
