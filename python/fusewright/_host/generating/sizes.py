"""The sizes that `--dynamic` frees. Each is {"name", "low", "high", "places": [[input, dimension], ...]}."""

import inspect
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from ..errors import HostError
from ..references import tensors_in

FreeSizes = list[dict[str, Any]]


def places_of(
    size: dict[str, Any], model: torch.nn.Module, inputs: list[Any]
) -> list[tuple[torch.Tensor, int]]:
    """An input is named as in `forward`, or by its position. A nested one stands for each tensor in it."""
    names = list(inspect.signature(model.forward).parameters)[: len(inputs)]
    places = []
    for name, dimension in size["places"]:
        position = int(name) if name.isdigit() else names.index(name) if name in names else len(inputs)
        tensors = tensors_in(inputs[position : position + 1])
        if not tensors or any(not -tensor.dim() <= dimension < tensor.dim() for tensor in tensors):
            known = ", ".join(
                f"{each} {[tuple(t.shape) for t in tensors_in(value)]}"
                for each, value in zip(names, inputs, strict=False)
            )
            raise HostError(f"--dynamic names {name}:{dimension}, but the model's inputs are {known}")
        places += [(tensor, dimension % tensor.dim()) for tensor in tensors]
    return places


def resized(model: torch.nn.Module, inputs: list[Any], size: dict[str, Any], extent: int) -> list[Any]:
    """The inputs, cut or repeated to give a free size another value."""
    places = places_of(size, model, inputs)

    def resize(tensor: torch.Tensor) -> torch.Tensor:
        for dimension in [dimension for each, dimension in places if each is tensor]:
            tensor = tensor.index_select(
                dimension, torch.arange(extent, device=tensor.device) % tensor.shape[dimension]
            )
        return tensor

    return list(tree_map_only(torch.Tensor, resize, inputs))


def example_extent(size: dict[str, Any], model: torch.nn.Module, inputs: list[Any]) -> int:
    tensor, dimension = places_of(size, model, inputs)[0]
    return int(min(max(tensor.shape[dimension], size["low"]), size["high"]))
