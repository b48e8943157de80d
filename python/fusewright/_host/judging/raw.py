"""Tensors as raw bytes, and the Python objects around them."""

import base64
import io
import pickle
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from ..instruments import dtype_name

PIECE = 1 << 26  # Elements handled at a time, where a temporary the size of the whole might not fit.
Layout = dict[str, Any]


def span_bytes(layout: Layout) -> int:
    """From a tensor's first element to its last, gaps included."""
    if 0 in layout["shape"]:
        return 0
    last = sum((size - 1) * stride for size, stride in zip(layout["shape"], layout["strides"], strict=True))
    return int((last + 1) * getattr(torch, layout["dtype"]).itemsize)


def layout_of(tensor: torch.Tensor) -> Layout:
    return {
        "shape": list(tensor.shape),
        "strides": list(tensor.stride()),
        "dtype": dtype_name(tensor.dtype),
        "device": tensor.device.type,
    }


def bytes_of(tensor: torch.Tensor) -> torch.Tensor:
    start = int(tensor.storage_offset()) * tensor.element_size()
    view = torch.empty(0, dtype=torch.uint8, device=tensor.device)
    return view.set_(tensor.untyped_storage(), start, (span_bytes(layout_of(tensor)),), (1,))


def from_bytes(data: torch.Tensor, layout: Layout) -> torch.Tensor:
    return data.view(getattr(torch, layout["dtype"])).as_strided(layout["shape"], layout["strides"])


def duplicate(tensor: torch.Tensor) -> torch.Tensor:
    """Unlike `clone`, keeps any strides."""
    return from_bytes(bytes_of(tensor).clone(), layout_of(tensor))


def pieces(*tensors: torch.Tensor) -> Iterator[tuple[torch.Tensor, ...]]:
    return zip(*(tensor.reshape(-1).split(PIECE) for tensor in tensors), strict=True)


def fingerprint(tensor: torch.Tensor) -> int:
    """A quick checksum of the bytes, which also depends on their order."""
    data, columns = bytes_of(tensor), 4093
    whole = 0 if data.storage_offset() % 8 else data.numel() // (8 * columns) * (8 * columns)
    sums = [data[whole:].long()]
    if whole:
        sums.append(data[:whole].view(torch.int64).view(-1, columns).sum(0))
    words = torch.cat(sums)
    odd = 2 * torch.arange(words.numel(), device=words.device) + 1
    return int((words * odd * odd).sum())


def same_bytes(first: torch.Tensor, second: torch.Tensor) -> bool:
    return all(torch.equal(a, b.to(a.device)) for a, b in pieces(bytes_of(first), bytes_of(second)))


class TensorRemover(pickle.Pickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.found: dict[int, tuple[int, torch.Tensor]] = {}

    def persistent_id(self, item: Any) -> tuple[int, bool, bool] | None:
        if not isinstance(item, torch.Tensor) or item.layout != torch.strided:
            return None
        index, _ = self.found.setdefault(id(item), (len(self.found), item))
        return index, isinstance(item, torch.nn.Parameter), item.requires_grad


class TensorRestorer(pickle.Unpickler):
    def __init__(self, frame: str, tensors: list[torch.Tensor]) -> None:
        super().__init__(io.BytesIO(base64.b64decode(frame)))
        self.tensors = tensors

    def persistent_load(self, key: tuple[int, bool, bool]) -> torch.Tensor:
        index, is_parameter, requires_grad = key
        if is_parameter:
            return torch.nn.Parameter(self.tensors[index], requires_grad)
        return self.tensors[index].detach().requires_grad_() if requires_grad else self.tensors[index]


@dataclass
class Packed:
    """Any Python object with its tensors taken out. A pickle, so it travels only away from the examiner."""

    frame: str
    tensors: list[torch.Tensor]

    @staticmethod
    def of(value: Any) -> "Packed":
        remover = TensorRemover(stream := io.BytesIO())
        remover.dump(value)
        tensors = [tensor.detach().resolve_conj().resolve_neg() for _, tensor in remover.found.values()]
        return Packed(base64.b64encode(stream.getvalue()).decode(), tensors)

    @staticmethod
    def whole(value: Any) -> str:
        """A frame that keeps its tensors inside, for small things."""
        return base64.b64encode(pickle.dumps(value)).decode()

    def unpack(self, tensors: list[torch.Tensor] | None = None) -> Any:
        return TensorRestorer(self.frame, self.tensors if tensors is None else tensors).load()


def leaves(value: Any, path: str = "output") -> dict[str, Any]:
    """A result's tensors and plain values by path, such as "output[1]". Numbers become tensors."""
    if isinstance(value, torch.Tensor | str) or value is None:
        return {path: value}
    if isinstance(value, bool | int | float | complex):
        return {path: torch.tensor(value, device="cpu")}
    if isinstance(value, list | tuple):
        items: Any = enumerate(value)
    elif isinstance(value, Mapping) or hasattr(value, "__dataclass_fields__"):
        items = (value if isinstance(value, Mapping) else vars(value)).items()
    else:
        return {path: f"an object of type {type(value).__name__}"}
    return {name: leaf for key, item in items for name, leaf in leaves(item, f"{path}[{key!r}]").items()}


def with_leaves(template: Any, filling: dict[str, Any], path: str = "output") -> Any:
    """The inverse of `leaves`."""
    if isinstance(template, list | tuple):
        items = [with_leaves(item, filling, f"{path}[{index}]") for index, item in enumerate(template)]
        return items if isinstance(template, list) else tuple(items)
    if isinstance(template, Mapping):
        return {key: with_leaves(item, filling, f"{path}[{key!r}]") for key, item in template.items()}
    if hasattr(template, "__dataclass_fields__"):
        return type(template)(**with_leaves(vars(template), filling, path))
    return filling[path].item() if isinstance(template, int | float | complex) else filling[path]
