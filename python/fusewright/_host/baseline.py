"""Times an expression or a model in eager PyTorch, whole and operator by operator."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from .errors import HostError, blaming_user
from .instruments import dtype_name, time_call
from .model_files import ModelFile, seed_everything
from .operator_work import bytes_of, matrix_flops, may_use_tf32, moves_data, tensors_read
from .references import tensors_in


def storage_of(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr() if tensor.layout == torch.strided else id(tensor)


def stand_in(tensor: torch.Tensor) -> torch.Tensor:
    """A copy with the same strides and alignment, which decide the kernel that PyTorch picks."""
    if tensor.layout != torch.strided:
        return tensor.clone()
    offset = int(tensor.storage_offset()) % 16
    span = 1 + sum(
        max(0, size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True)
    )
    return tensor.new_empty(offset + span).as_strided(tensor.shape, tensor.stride(), offset).copy_(tensor)


class OperatorRecorder(TorchDispatchMode):
    """Notes the work of each ATen call, and times each distinct call alone."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.device = device
        self.operators: list[dict[str, Any]] = []
        self.index_of: dict[str, int] = {}
        self.calls: list[int] = []
        self.made: set[int] = set()
        self.read_from_outside: dict[int, int] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        if not moves_data(func, args, result):
            return result
        read = tensors_read(func, args, kwargs, result)
        for tensor, size in read:
            if storage_of(tensor) not in self.made:
                place = tensor.data_ptr() if tensor.layout == torch.strided else id(tensor)
                self.read_from_outside[place] = max(size, self.read_from_outside.get(place, 0))
        self.made.update(map(storage_of, tensors_in(result)))
        signature = repr((func, tree_map_only(torch.Tensor, self.layout, (args, kwargs))))
        if signature not in self.index_of:
            self.index_of[signature] = len(self.operators)
            inputs = tensors_in((args, kwargs))
            self.operators.append(
                {
                    "name": func._schema.name,
                    "shapes": [list(tensor.shape) for tensor in inputs],
                    "dtype": dtype_name((inputs or tensors_in(result))[0].dtype),
                    "tf32": may_use_tf32(func),
                    "bytes": sum(size for _, size in read) + sum(map(bytes_of, tensors_in(result))),
                    "flops": matrix_flops(func, args, kwargs, result),
                    "timing": self.time_alone(func, args, kwargs),
                }
            )
        self.calls.append(self.index_of[signature])
        return result

    @staticmethod
    def layout(tensor: torch.Tensor) -> str:
        strides = tensor.stride() if tensor.layout == torch.strided else tensor.layout
        return f"{tensor.dtype} {tensor.device} {tensor.shape} {strides}"

    def time_alone(self, func: Any, args: Any, kwargs: Any) -> dict[str, Any]:
        written = [
            parameter.alias_info and parameter.alias_info.is_write for parameter in func._schema.arguments
        ]
        args = [
            tree_map_only(torch.Tensor, stand_in, value) if is_written else value
            for value, is_written in zip(args, written, strict=False)
        ]
        # On a GPU this only learns which kernels are the operator's; their times come from the whole call.
        runs = 1 if self.device.type == "cuda" else 20
        return time_call(lambda: func(*args, **kwargs), self.device, 0, min(runs, 3), runs, 0.05)


def examine(call: Callable[[], Any], device: torch.device) -> dict[str, Any]:
    timing = time_call(call, device)
    with OperatorRecorder(device) as recorder:
        outputs = tensors_in(call())
    written = sum(bytes_of(tensor) for tensor in outputs if storage_of(tensor) in recorder.made)
    return {
        "timing": timing,
        "operators": recorder.operators,
        "calls": recorder.calls,
        "least_bytes": sum(recorder.read_from_outside.values()) + written,
        "torch": str(torch.__version__),
    }


def chosen_device(gpu: int | None) -> torch.device:
    if gpu is None:
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise HostError("PyTorch sees no GPU. `fusewright doctor` says why.", "environment")
    torch.cuda.set_device(gpu)
    return torch.device("cuda", gpu)


def random_tensor(shape: list[int], dtype: torch.dtype, limit: int, device: torch.device) -> torch.Tensor:
    if dtype.is_floating_point:
        return torch.randn(shape, device=device, dtype=dtype if dtype.itemsize > 1 else None).to(dtype)
    highest = 2 if dtype == torch.bool else min(limit, torch.iinfo(dtype).max)
    return torch.randint(max(1, highest), shape, device=device, dtype=dtype)


def expression(text: str, tensors: list[dict[str, Any]], gpu: int | None, seed: int) -> dict[str, Any]:
    device = chosen_device(gpu)
    seed_everything(seed)
    names: dict[str, Any] = {"torch": torch, "nn": torch.nn, "F": torch.nn.functional, "math": math}
    # Integers stay below every float tensor's extents, so that they are valid indices.
    floats = [tensor for tensor in tensors if getattr(torch, tensor["dtype"]).is_floating_point]
    limit = min((extent for tensor in floats for extent in tensor["shape"]), default=100)
    with blaming_user(f"{text} could not be run"):
        code = compile(text.strip(), "", "eval")
        for tensor in tensors:
            names[tensor["name"]] = random_tensor(
                tensor["shape"], getattr(torch, tensor["dtype"]), limit, device
            )
        try:
            return examine(lambda: eval(code, names), device)
        except NameError as error:
            advice = f"Give its shape, as in --shape {error.name}=1024,1024"
            raise HostError(f"{text} uses {error.name}, which is not defined. {advice}") from None


def model(path: str, mode: str, dtype: str | None, gpu: int | None, seed: int) -> dict[str, Any]:
    device = chosen_device(gpu)
    file = ModelFile(Path(path), seed)
    module, inputs = file.build(device, mode), file.inputs(device)
    with blaming_user(f"{path}: Model.forward raised"):
        if dtype:
            wanted = getattr(torch, dtype)
            module.to(wanted)
            inputs = tree_map_only(
                torch.Tensor,
                lambda tensor: tensor.to(wanted) if tensor.is_floating_point() else tensor,
                inputs,
            )
        return examine(lambda: module(*inputs), device)
