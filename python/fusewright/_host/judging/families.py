"""Other inputs than the problem's own, which keep what a kernel may fairly rely on."""

from collections.abc import Callable

import torch

from ..references import INPUT_FAMILIES
from .raw import PIECE, bytes_of, pieces


def spiked(values: torch.Tensor) -> torch.Tensor:
    spikes = torch.rand(values.shape, device=values.device) < 1 / 512
    spikes[:1] = spikes[-1:] = True
    return torch.where(spikes, 50 * torch.randn_like(values), 1) * values


FAMILIES: dict[str, Callable[[torch.Tensor], torch.Tensor]] = INPUT_FAMILIES | {
    "scaled": lambda values: values * torch.empty_like(values).uniform_(-2, 2).exp_(),
    "spiked": spiked,
}


def is_variable(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() and tensor.element_size() > 1 and tensor.numel() > 0


def elements(tensor: torch.Tensor) -> torch.Tensor:
    return bytes_of(tensor).view(tensor.dtype)


def is_blank(tensor: torch.Tensor) -> bool:
    """Was never written, under `filling_empty_tensors`."""
    if tensor.numel() == 0 or tensor.dtype == torch.bool or tensor.is_complex():
        return False
    if tensor.is_floating_point():
        return is_variable(tensor) and all(piece.isnan().all() for (piece,) in pieces(elements(tensor)))
    return all((piece == torch.iinfo(tensor.dtype).max).all() for (piece,) in pieces(elements(tensor)))


def holds_labels(tensor: torch.Tensor) -> bool:
    """Masks, signs and class numbers are often kept as floats."""
    values = elements(tensor)
    sample = values[:: values.numel() // 4093 + 1]
    return bool((sample == sample.round()).all() and sample.min() != sample.max())


def is_symmetric(tensor: torch.Tensor) -> bool:
    square = tensor.dim() >= 2 and tensor.shape[-1] == tensor.shape[-2] > 1
    return square and torch.equal(tensor[..., 0, :], tensor[..., :, 0]) and torch.equal(tensor, tensor.mT)


def move_into(family: str, tensors: list[torch.Tensor]) -> bool:
    """Changes the float tensors in place, keeping their zeros, infinities and symmetry. False if none."""
    variable = [tensor for tensor in tensors if is_variable(tensor) and not is_blank(tensor)]
    for tensor in [tensor for tensor in variable if not holds_labels(tensor)] or variable:
        symmetric = is_symmetric(tensor)
        for piece in elements(tensor).split(PIECE):
            piece.copy_(torch.where((piece != 0) & piece.isfinite(), FAMILIES[family](piece), piece))
        if symmetric:
            tensor.copy_(tensor.triu() + tensor.triu(1).mT)
    return bool(variable)


def refresh(tensors: list[torch.Tensor]) -> None:
    """New values for a factory that ignores its seed, so that no earlier answer can be replayed."""
    floats = [tensor for tensor in tensors if is_variable(tensor) and not is_blank(tensor)]
    for tensor in [tensor for tensor in floats if not holds_labels(tensor)] or floats:
        elements(tensor).mul_(float(torch.empty((), device="cpu").uniform_(0.5, 1)))
    for tensor in [] if floats else sorted(tensors, key=torch.Tensor.numel)[-1:]:
        if tensor.dim() > 0 and tensor.is_contiguous():
            tensor.copy_(tensor[torch.randperm(len(tensor), device=tensor.device)])
