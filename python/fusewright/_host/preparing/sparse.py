"""spconv's layers: run for a reference, and traced as the custom ONNX operators of docs/engines.md."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any
from unittest.mock import patch

import torch

from ..errors import HostError


def spconv_part(name: str) -> Any:
    """None unless the model itself has imported spconv."""
    return sys.modules.get(f"spconv.pytorch.{name}")


def in_coordinate_order(find_pairs: Callable[..., Any]) -> Callable[..., Any]:
    """spconv leaves the order of a strided layer's rows open. An engine sorts them, so the reference does."""

    def sorted_pairs(indices: torch.Tensor, *arguments: Any, **keywords: Any) -> Any:
        sites, pairs, counts = find_pairs(indices, *arguments, **keywords)
        if sites.data_ptr() == indices.data_ptr():  # A submanifold layer.
            return sites, pairs, counts
        sites, places = torch.unique(sites, dim=0, return_inverse=True)
        for tap, count in enumerate(counts.tolist()):
            pairs[1, tap, :count] = places[pairs[1, tap, :count].long()].int()
        return sites, pairs, counts

    return sorted_pairs


@contextlib.contextmanager
def runnable_on_cpu(in_order: bool = False) -> Iterator[list[int]]:
    """Works round what spconv does only on a GPU. Yields the number of voxels that each layer is given."""
    voxel_counts: list[int] = []
    if spconv_part("conv") is None:
        yield voxel_counts
        return
    convolution, pool = spconv_part("conv").SparseConvolution, spconv_part("pool").SparseMaxPool
    native = spconv_part("conv").ConvAlgo.Native
    convolve, pool_natively = convolution.forward, pool.forward

    def convolve_on_cpu(layer: Any, x: Any, add_input: Any = None) -> Any:
        voxel_counts.append(len(x.indices))
        with patch.object(layer, "algo", native), patch.dict(layer._parameters, bias=None):
            result = convolve(layer, x, add_input)
        return result if layer.bias is None else result.replace_feature(result.features + layer.bias)

    def pool_on_cpu(layer: Any, x: Any) -> Any:
        voxel_counts.append(len(x.indices))
        # Only the native algorithm starts each maximum from zero.
        floor = 0 if layer.algo == native else x.features.min().clamp(max=0)
        with patch.object(layer, "algo", native):
            result = pool_natively(layer, x.replace_feature(x.features - floor))
        return result.replace_feature(result.features + floor)

    with contextlib.ExitStack() as stack:
        stack.enter_context(patch.object(convolution, "forward", convolve_on_cpu))
        stack.enter_context(patch.object(pool, "forward", pool_on_cpu))
        # Its CPU scatter races when it has several threads.
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        if in_order:
            ops = spconv_part("ops")
            stack.enter_context(
                patch.object(ops, "get_indice_pairs", in_coordinate_order(ops.get_indice_pairs))
            )
        yield voxel_counts


def custom(
    name: str, inputs: list[Any], like: torch.Tensor, shape: list[Any], **attributes: Any
) -> torch.Tensor:
    return torch.onnx.ops.symbolic(
        f"fusewright::{name}", inputs, attributes, dtype=like.dtype, shape=shape, version=1
    )


def neighbours(
    source: torch.Tensor, target: torch.Tensor, window: dict[str, Any], inverse: bool = False
) -> torch.Tensor:
    taps = torch.Size(window["kernel_shape"]).numel()
    return custom(
        "SparseNeighbours", [source, target], source, [target.shape[0], taps], inverse=int(inverse), **window
    )


def window_of(layer: Any, x: Any) -> dict[str, Any]:
    size, dilation = list(map(int, layer.kernel_size)), list(map(int, layer.dilation))
    centred = [each // 2 * step for each, step in zip(size, dilation, strict=True)]
    return {
        "batch_size": int(x.batch_size),
        "spatial_shape": list(x.spatial_shape),
        "kernel_shape": size,
        "strides": [1] * len(size) if layer.subm else list(map(int, layer.stride)),
        "pads": centred if layer.subm else list(map(int, layer.padding)),
        "dilations": dilation,
    }


def traced_table(layer: Any, x: Any) -> tuple[Any, torch.Tensor]:
    """The layer's result without its features, and which row of `x` each of its taps reads."""
    result, window = x.shadow_copy(), window_of(layer, x)
    result.indice_dict = dict(x.indice_dict)
    if getattr(layer, "inverse", False):
        result.indices, window = x.indice_dict[layer.indice_key]
        result.spatial_shape = window["spatial_shape"]
        return result, neighbours(x.indices, result.indices, window, inverse=True)
    if not layer.subm:
        # Tracing learns of a size that depends on the data from item(). to_onnx.py drops this operator.
        rows = custom("SparseSiteCount", [x.indices], x.indices.long(), [], **window).item()
        torch._check(rows >= 2)  # Batch norm asks whether there are none. ONNX keeps no such assertion.
        result.indices = custom("SparseSites", [x.indices], x.indices, [rows, x.indices.shape[1]], **window)
        steps = (window[key] for key in ("spatial_shape", "kernel_shape", "strides", "pads", "dilations"))
        result.spatial_shape = spconv_part("ops").get_conv_output_size(*steps)
        result.indice_dict[layer.indice_key] = (x.indices, window)
    return result, neighbours(x.indices, result.indices, window)


def trace_convolution(layer: Any, x: Any, add_input: Any = None) -> Any:
    if layer.transposed or add_input is not None or layer.act_type.name != "None_":
        raise HostError(
            f"{type(layer).__name__} is transposed, or has a fused activation or sum, which engines lack"
        )
    if layer.conv1x1:  # spconv reinterprets this weight rather than transposing it.
        result, features = x, x.features @ layer.weight.view(layer.in_channels, layer.out_channels)
    else:
        result, table = traced_table(layer, x)
        features = custom(
            "SparseConv", [x.features, table, layer.weight], x.features, [table.shape[0], layer.out_channels]
        )
    return result.replace_feature(features if layer.bias is None else features + layer.bias)


def trace_max_pool(layer: Any, x: Any) -> Any:
    result, table = traced_table(layer, x)
    features = custom("SparseMaxPool", [x.features, table], x.features, [table.shape[0], x.features.shape[1]])
    return result.replace_feature(features.relu() if layer.algo.name == "Native" else features)


def trace_dense(x: Any, channels_first: bool = True) -> torch.Tensor:
    grid = {"batch_size": int(x.batch_size), "spatial_shape": list(x.spatial_shape)}
    shape = [grid["batch_size"], x.features.shape[1], *x.spatial_shape]
    dense = custom("SparseToDense", [x.features, x.indices], x.features, shape, **grid)
    return dense if channels_first else dense.movedim(1, -1)


def trace_sequence(sequence: Any, x: Any) -> Any:
    """As spconv's own, less its test for no voxels, which cannot be traced."""
    for layer in sequence._modules.values():
        takes_features = isinstance(x, spconv_part("core").SparseConvTensor) and not spconv_part(
            "modules"
        ).is_spconv_module(layer)
        x = x.replace_feature(layer(x.features)) if takes_features else layer(x)
    return x


def refuse_layer(layer: Any, *_: Any) -> None:
    raise HostError(
        f"engines have no {type(layer).__name__}. Use SparseMaxPool, or work on .features or .dense()."
    )


@contextlib.contextmanager
def as_custom_operators() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for part, owner, method, replacement in [
            ("conv", "SparseConvolution", "forward", trace_convolution),
            ("pool", "SparseMaxPool", "forward", trace_max_pool),
            ("pool", "SparseAvgPool", "forward", refuse_layer),
            ("pool", "SparseGlobalMaxOrAvgPool", "forward", refuse_layer),
            ("core", "SparseConvTensor", "dense", trace_dense),
            ("modules", "SparseSequential", "forward", trace_sequence),
        ]:
            if hasattr(spconv_part(part), owner):
                stack.enter_context(patch.object(getattr(spconv_part(part), owner), method, replacement))
        yield
