"""Counts the bytes and the matrix FLOPs of one live ATen call."""

import math
from typing import Any

import torch
from torch.utils.flop_counter import flop_registry

from .references import tensors_in

# Operators that never read their first argument's values, and those that read only what they select from it.
OVERWRITING = ("copy_", "fill_", "zero_", "normal_", "uniform_", "bernoulli_")
SELECTING = ("embedding", "gather", "index", "index_select", "take")
# Whole layers in one operator. Each applies all of its weight matrices to every token.
RECURRENT = ("_cudnn_rnn", "mkldnn_rnn_layer")
ATTENDING = ("_transformer_encoder_layer_fwd", "_native_multi_head_attention")


def name_of(func: Any) -> str:
    return str(func._schema.name).split("::")[-1]


def bytes_of(tensor: torch.Tensor) -> int:
    """An expanded dimension repeats the same memory, so it counts once."""
    if tensor.layout != torch.strided:
        return int(tensor._nnz() * tensor.element_size())
    extents = (size for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if stride != 0)
    return min(math.prod(extents), tensor.numel()) * tensor.element_size()


def moves_data(func: Any, args: Any, result: Any) -> bool:
    name = name_of(func)
    only_describes = func.is_view or torch.Tag.inplace_view in func.tags or name.startswith("_unsafe_")
    allocates = name.startswith(("empty", "new_empty"))
    return bool(tensors_in((args, result))) and not (only_describes and "index" not in name) and not allocates


def tensors_read(func: Any, args: Any, kwargs: Any, result: Any) -> list[tuple[torch.Tensor, int]]:
    """Each distinct tensor, with the bytes that are read of it."""
    name = name_of(func)
    if name in OVERWRITING or name.endswith("_like") or name.startswith("new_"):
        args = args[1:]
    tensors = tensors_in((args, {key: value for key, value in kwargs.items() if key != "out"}))
    read = [(tensor, bytes_of(tensor)) for tensor in {id(tensor): tensor for tensor in tensors}.values()]
    if name in SELECTING:
        read[0] = (read[0][0], min(read[0][1], bytes_of(result)))
    return read


def by_name(func: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    names = (parameter.name for parameter in func._schema.arguments)
    return dict(zip(names, args, strict=False)) | dict(kwargs)


def matrix_flops(func: Any, args: Any, kwargs: Any, result: Any) -> int:
    """Of products, convolutions and attention. Other operators count as memory traffic alone."""
    name = name_of(func)
    if name.startswith("_scaled_dot_product") and "backward" not in name:
        query, key, value = args[:3]
        rows, columns = query.shape[-2], key.shape[-2]
        pairs = rows * columns
        if by_name(func, args, kwargs).get("is_causal"):
            side = min(rows, columns)
            pairs = side * (side + 1) // 2 + (rows - side) * columns
        return int(2 * math.prod(query.shape[:-2]) * pairs * (query.shape[-1] + value.shape[-1]))
    if name in RECURRENT + ATTENDING and not args[0].is_nested:
        weights = tensors_in([value for key, value in by_name(func, args, kwargs).items() if "weight" in key])
        # A layer without biases may repeat its matrices in their place.
        matrices = {weight.data_ptr(): weight.numel() for weight in weights if weight.dim() == 2}
        attention = 2 * math.prod(args[0].shape[-2:]) if name in ATTENDING else 0
        return int(2 * math.prod(args[0].shape[:-1]) * (sum(matrices.values()) + attention))
    if name in ("mv", "dot", "addmv"):
        return int(2 * args[name == "addmv"].numel())
    if name == "_int_mm":
        return int(2 * args[0].numel() * args[1].shape[1])
    count = flop_registry.get(func.overloadpacket)
    dense = all(tensor.layout == torch.strided for tensor in tensors_in(args))
    return int(count(*args, **kwargs, out_val=result)) if count and dense else 0


def may_use_tf32(func: Any) -> bool:
    """Whether PyTorch, as it is set now, would run the operator's fp32 products as TF32 on a GPU."""
    name = name_of(func)
    cudnn: Any = torch.backends.cudnn
    backend = cudnn.conv if "conv" in name else cudnn.rnn if name in RECURRENT else torch.backends.cuda.matmul
    return bool(backend.fp32_precision == "tf32")
