"""Times a sparse backbone's fp16 engine on the GPU, beside gathers, matmuls and a scatter in PyTorch.

    python benchmarks/sparse_speed.py MODEL.onnx INPUTS.npz

`fusewright prepare benchmarks/models/lidar_backbone.py` makes those files, and only that needs spconv. Both
times are median wall times, tables included. The engine is scored against the peer in float32. Other options
go to `fusewright compile`.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor

PROGRAM = os.environ.get("FUSEWRIGHT_PROGRAM", str(Path(__file__).parents[1] / "build/dev/bin/fusewright"))


class Window:
    def __init__(self, attributes: dict[str, Any]) -> None:
        def with_batch(name: str, first: int) -> Tensor:
            return torch.tensor([first, *attributes[name]])

        self.grid = with_batch("spatial_shape", attributes["batch_size"])
        self.strides = with_batch("strides", 1)
        steps = torch.cartesian_prod(*map(torch.arange, [1, *attributes["kernel_shape"]]))
        self.taps = steps * with_batch("dilations", 1) - with_batch("pads", 0)
        self.coarse_grid = (self.grid + with_batch("pads", 0) - self.taps[-1] - 1) // self.strides + 1

    def sites(self, voxels: Tensor) -> Tensor:
        reach = (voxels[:, None] - self.taps).flatten(0, 1)
        coarse = reach // self.strides
        is_site = ((reach % self.strides == 0) & (coarse >= 0) & (coarse < self.coarse_grid)).all(-1)
        keys = keys_of(coarse[is_site]).unique()
        return torch.stack([keys >> shift & 0x7FFF for shift in (45, 30, 15, 0)], 1)

    def neighbours(self, sources: Tensor, targets: Tensor) -> Tensor:
        """Where there is none, the row after the last."""
        keys, rows = keys_of(sources).sort()
        wanted = keys_of(targets[:, None] * self.strides + self.taps)
        places = torch.searchsorted(keys, wanted).clamp(max=len(keys) - 1)
        return torch.where(keys[places] == wanted, rows[places], len(keys))


def keys_of(voxels: Tensor) -> Tensor:
    batch, z, y, x = voxels.long().unbind(-1)
    return (batch << 45) + (z << 30) + (y << 15) + x


def convolved(features: Tensor, table: Tensor, weight: Tensor) -> Tensor:
    return torch.nn.functional.pad(features, (0, 0, 0, 1))[table].flatten(1) @ weight.flatten(1).T


def step_for(node: Any) -> Any:
    attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}

    def normalised(x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        return torch.nn.functional.batch_norm(x, mean, variance, scale, bias, eps=attributes["epsilon"])

    def densified(features: Tensor, voxels: Tensor) -> Tensor:
        dense = features.new_zeros(attributes["batch_size"], features.shape[1], *attributes["spatial_shape"])
        dense.movedim(1, -1)[voxels.unbind(1)] = features
        return dense

    if "strides" in attributes:
        return Window(attributes).sites if node.op_type == "SparseSites" else Window(attributes).neighbours
    steps = {"SparseConv": convolved, "BatchNormalization": normalised, "SparseToDense": densified}
    return (steps | {"Relu": torch.relu, "Add": torch.add})[node.op_type]


def run_peer(graph: Any, inputs: Any, dtype: torch.dtype, runs: int) -> tuple[Tensor, float]:
    arrays = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer} | dict(inputs)
    values = {name: torch.tensor(array) for name, array in arrays.items()}
    values = {name: each.to(dtype) if each.is_floating_point() else each for name, each in values.items()}
    steps = list(map(step_for, graph.node))
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        for node, step in zip(graph.node, steps, strict=True):
            values[node.output[0]] = step(*(values[name] for name in node.input))
        values[graph.output[0].name].flatten()[0].item()
        times.append(1e3 * (time.perf_counter() - start))
    return values[graph.output[0].name], statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("onnx")
    parser.add_argument("npz")
    arguments, options = parser.parse_known_args()
    torch.set_default_device("cuda")
    graph, inputs = onnx.load(arguments.onnx).graph, np.load(arguments.npz)
    with tempfile.TemporaryDirectory() as folder:
        engine, reference = f"{folder}/engine.tgz", f"{folder}/peer.npz"
        files = ["--onnx", arguments.onnx, "--npz", arguments.npz, "--output", engine]
        subprocess.run([PROGRAM, "compile", *files, "--precision", "fp16", *options], check=True)
        exact = run_peer(graph, inputs, torch.float32, 1)[0]
        np.savez(reference, **{graph.output[0].name: exact.cpu().numpy()})
        verified = subprocess.run([PROGRAM, "verify", reference, engine, "--json"], stdout=subprocess.PIPE)
    build = json.loads(verified.stdout)["builds"][0]
    print(f"{torch.cuda.get_device_name()}: cosine {build['outputs'][0]['cosine']:.7f}")
    peer_ms = run_peer(graph, inputs, torch.float16, 11)[1]
    print(f"engine {build['benchmark']['p50_ms']:.2f} ms, PyTorch {peer_ms:.2f} ms")
    for layer in sorted(build["layers"], key=lambda each: -each["mean_ms"])[:20]:
        print(f"  {layer['mean_ms']:.3f} ms  {layer['kernel']}  {layer['layer']}")


if __name__ == "__main__":
    main()
