"""A model's tensors by name: listing them, varying them, and putting another model's in their place."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.nn.modules import module as modules

from .raw import fingerprint


def named_tensors(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    """Parameters, buffers and plain tensor attributes. A shared tensor goes by its first name."""
    found: dict[int, tuple[str, torch.Tensor]] = {}
    for prefix, module in model.named_modules():
        for name, value in (module._parameters | module._buffers | vars(module)).items():
            if isinstance(value, torch.Tensor) and not torch.nn.parameter.is_lazy(value):
                found.setdefault(id(value), (f"{prefix}.{name}".lstrip("."), value))
    return dict(found.values())


def is_learned(name: str, tensor: torch.Tensor) -> bool:
    smooth = tensor.is_floating_point() and tensor.element_size() > 1
    return smooth and (isinstance(tensor, torch.nn.Parameter) or "running_" in name)


def inventory(model: torch.nn.Module) -> list[dict[str, Any]]:
    """The fields of `Weight` in src/judge/weight_matching.h."""
    return [
        {
            "name": name,
            "shape": list(tensor.shape),
            "fingerprint": str(fingerprint(tensor.detach().contiguous())),
            "learned": is_learned(name, tensor),
            "uniform": tensor.element_size() > 1 and bool((tensor == tensor.reshape(-1)[:1]).all()),
        }
        for name, tensor in named_tensors(model).items()
        if tensor.layout == torch.strided and not tensor.is_meta
    ]


def vary(model: torch.nn.Module, names: list[str]) -> None:
    """Moves each value by about a third of the tensor's size, so that ones and zeros stop being neutral."""
    tensors = named_tensors(model)
    for name in names:
        tensor = tensors[name]
        size = float(tensor.abs().mean()) or 0.5
        if "running_var" in name:
            tensor.mul_(torch.rand_like(tensor) + 0.5)
        else:
            tensor.add_(torch.randn_like(tensor), alpha=size / 3)


def overwrite(model: torch.nn.Module, values: dict[str, torch.Tensor]) -> None:
    tensors = named_tensors(model)
    for name, value in values.items():
        if tensors[name].numel() == value.numel():
            tensors[name].copy_(value.reshape(tensors[name].shape))
        else:  # State that `forward` replaces may change its shape.
            tensors[name].data = value.clone()


def load_as_a_user_would(model: torch.nn.Module, values: dict[str, torch.Tensor]) -> None:
    """Goes through `load_state_dict` too, where a model may refresh what it derives from its weights."""
    overwrite(model, values)
    model.load_state_dict(model.state_dict(), strict=False)


@contextlib.contextmanager
def watching_construction(seen: Callable[[int, torch.Tensor], None]) -> Iterator[None]:
    """Shows each tensor, numbered by first appearance, whenever it or its layer is assigned to a module."""
    numbers: dict[int, tuple[int, torch.Tensor]] = {}

    def show(_module: Any, _name: str, value: Any) -> None:
        for tensor in named_tensors(value).values() if isinstance(value, torch.nn.Module) else [value]:
            if tensor is not None and not torch.nn.parameter.is_lazy(tensor):
                seen(numbers.setdefault(id(tensor), (len(numbers), tensor))[0], tensor)

    with (
        modules.register_module_parameter_registration_hook(show),
        modules.register_module_buffer_registration_hook(show),
        modules.register_module_module_registration_hook(show),
    ):
        yield


def construct_around(construct: Callable[[], torch.nn.Module], values: dict[str, torch.Tensor]) -> Any:
    """Constructs a model that sees `values` from the start, for one that derives things in `__init__`."""
    appearances: dict[int, int] = {}
    with watching_construction(lambda number, tensor: appearances.update({id(tensor): number})):
        rehearsal = named_tensors(construct())
    wanted = {appearances.get(id(rehearsal[name])): value for name, value in values.items()}

    def substitute(number: int, tensor: torch.Tensor) -> None:
        if number in wanted:
            tensor.data.copy_(wanted[number].reshape(tensor.shape))

    with watching_construction(substitute):
        return construct()
