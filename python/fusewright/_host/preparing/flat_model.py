"""The user's model as a function of named tensors, which is all that ONNX and .npz files can hold."""

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from ... import _tap_listeners
from ..errors import HostError

Tensors = dict[str, torch.Tensor]


def is_sparse_tensor(value: Any) -> bool:
    return type(value).__name__ == "SparseConvTensor"


def named_tensors(value: Any, name: str) -> Tensors:
    """A nested tensor is named by its path, as in "output.boxes" or "points.0"."""
    if isinstance(value, torch.Tensor):
        return {name: value}
    parts: dict[Any, Any] = {}
    if is_sparse_tensor(value):
        parts = {"features": value.features, "indices": value.indices}
    elif isinstance(value, Mapping):
        parts = dict(value)
    elif isinstance(value, list | tuple):
        parts = dict(zip(getattr(value, "_fields", range(len(value))), value, strict=True))
    elif dataclasses.is_dataclass(value):
        parts = vars(value)
    return {
        path: each
        for key, part in parts.items()
        for path, each in named_tensors(part, f"{name}.{key}").items()
    }


class FlatModel(torch.nn.Module):
    """Returns the model's outputs and then its taps. Their names are those of the last call."""

    def __init__(self, model: torch.nn.Module, example: list[Any], taps: str) -> None:
        super().__init__()
        self.model, self.taps = model, taps
        # A closure, so that tracing does not take the example for the model's own constants.
        self.example = lambda: example
        self.last = LastCall()

    def named_inputs(self, arguments: list[Any]) -> Tensors:
        parameters = inspect.signature(self.model.forward).parameters.values()
        names = [each.name for each in parameters if each.kind < each.VAR_POSITIONAL]
        names += [f"input{position}" for position in range(len(names), len(arguments))]
        if any(map(is_sparse_tensor, arguments)):
            raise HostError(
                "an input is a SparseConvTensor. Pass its features and indices, and build it in forward."
            )
        pairs = zip(names, arguments, strict=False)
        return {path: each for name, value in pairs for path, each in named_tensors(value, name).items()}

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        given = iter(inputs)
        with self.collecting_taps() as taps:
            result = self.model(*tree_map_only(torch.Tensor, lambda _: next(given), self.example()))
        stem = "result" if "output" in self.named_inputs(self.example()) else "output"
        outputs = named_tensors(result, stem)
        if not outputs:
            raise HostError("Model.forward returns no tensor")
        self.last.outputs, self.last.taps = list(outputs), list(taps)
        return (*outputs.values(), *taps.values())

    @contextlib.contextmanager
    def collecting_taps(self) -> Iterator[Tensors]:
        taps: Tensors = {}

        def record(value: Any, name: str, is_marked: bool = True) -> None:
            found = named_tensors(
                value.features if is_sparse_tensor(value) else value, " ".join(str(name).split())
            )
            for path, tensor in found.items():
                unique = next(
                    each
                    for each in (path, *(f"{path}#{n}" for n in range(2, len(taps) + 3)))
                    if each not in taps
                )
                taps[unique] = tensor.clone()  # The next layer may work in place.
                if is_marked:
                    self.last.marked.add(unique)

        def after_layer(name: str, _layer: Any, _arguments: Any, result: Any) -> None:
            record(result, name, is_marked=False)

        with contextlib.ExitStack() as stack:
            if self.taps != "none":
                _tap_listeners.append(record)
                stack.callback(_tap_listeners.remove, record)
            for name, layer in self.model.named_modules() if self.taps == "all" else ():
                if name and not any(True for _ in layer.children()):
                    stack.enter_context(layer.register_forward_hook(functools.partial(after_layer, name)))
            yield taps


@dataclasses.dataclass
class LastCall:
    outputs: list[str] = dataclasses.field(default_factory=list)
    taps: list[str] = dataclasses.field(default_factory=list)
    marked: set[str] = dataclasses.field(default_factory=set)
