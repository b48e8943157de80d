"""Runs a model as the precision promise needs: in float64, and on several families of inputs."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
WIDENED = (torch.float16, torch.bfloat16, torch.float32)

# Each family is made from the model's own inputs, and finds a different kind of fault.
INPUT_FAMILIES: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "given": lambda tensor: tensor,
    "signed": lambda tensor: 3 * torch.randn_like(tensor) * tensor,
    "large": lambda tensor: 300 * torch.randn_like(tensor) * tensor,
    "offset": lambda tensor: tensor + 100,
}


def tensors_in(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def copied(tree: Any) -> Any:
    return tree_map_only(torch.Tensor, torch.clone, tree)


def widened(tree: Any) -> Any:
    return tree_map_only(torch.Tensor, lambda t: t.double() if t.dtype in WIDENED else t, tree)


def in_family(family: str, inputs: Any) -> Any:
    change = INPUT_FAMILIES[family]
    return tree_map_only(
        torch.Tensor, lambda t: change(t) if t.dtype in (*WIDENED, torch.float64) else t, inputs
    )


class LightMode(TorchDispatchMode):
    """A dispatch mode that does not spend seconds importing the compiler."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False


class Float64Arithmetic(LightMode):
    """Does all of a model's float arithmetic in float64, whichever types it holds or asks for."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if torch.Tag.nondeterministic_seeded in func.tags and not tensors_in(args):
            return widened(func(*args, **kwargs))  # Wider draws would be other numbers.
        if func is aten.view.dtype:
            return func(*args, **kwargs)
        if func is aten._scaled_mm.default:
            left, right, left_scale, right_scale = (each.double() for each in args[:4])
            bias = args[4] if len(args) > 4 else kwargs.get("bias")
            return left @ right * left_scale * right_scale + (0 if bias is None else bias)
        if kwargs.get("dtype") in WIDENED:
            kwargs["dtype"] = torch.float64
        if func in (aten.to.dtype, aten.to.device):
            args = tuple(torch.float64 if isinstance(a, torch.dtype) and a in WIDENED else a for a in args)
        aliases = func.is_view or func._schema.is_mutable
        return func(*(args if aliases else widened(args)), **kwargs)


class SameDropout(LightMode):
    """Notes what dropout keeps, or with `masks` keeps that. A GPU keeps other elements in another dtype."""

    def __init__(self, masks: list[torch.Tensor] | None = None) -> None:
        super().__init__()
        self.masks: list[torch.Tensor] = []
        self.to_repeat = iter(masks or ())

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func is not aten.native_dropout.default:
            return result
        self.masks.append(mask := next(self.to_repeat, result[1]))
        return result if mask is result[1] else (args[0] * mask / (1 - args[1] or 1), mask)


def widen_weights(model: torch.nn.Module) -> torch.nn.Module:
    """Readies a model for `run_in_float64`, in place."""
    model._apply(widened)
    return model


def run_in_float64(wide_model: Callable[..., Any], inputs: list[Any]) -> Any:
    inputs = widened(inputs)
    with Float64Arithmetic():
        return wide_model(*inputs)
