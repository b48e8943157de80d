"""Runs a model file on its samples, and exports it."""

import contextlib
import platform
import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..errors import HostError, blaming_user
from ..generating.sizes import FreeSizes, places_of
from ..instruments import dtype_name, time_call
from ..model_files import ModelFile, to_device
from ..references import copied
from . import sparse
from .flat_model import FlatModel, Tensors
from .to_onnx import FreeSize, require_exporter, write_onnx

CPU = torch.device("cpu")


def as_array(tensor: torch.Tensor) -> Any:
    """In the form that src/import/npz/npz.h describes."""
    tensor = tensor.detach().cpu().contiguous()
    if not tensor.is_floating_point() or tensor.dtype in (torch.float16, torch.float32, torch.float64):
        return tensor.numpy()
    bits = tensor.view(torch.uint16 if tensor.itemsize == 2 else torch.uint8).numpy()
    return bits.view([(dtype_name(tensor.dtype), bits.dtype)])


def save_frames(path: str, frames: list[Tensors]) -> None:
    # numpy.savez would take an array named "file" for its own argument.
    with zipfile.ZipFile(path, "w") as archive:
        for number, frame in enumerate(frames):
            for name, tensor in frame.items():
                with archive.open(
                    f"frame{number}/{name}.npy".removeprefix("frame0/"), "w", force_zip64=True
                ) as entry:
                    np.save(entry, as_array(tensor))


def free_sizes(sizes: FreeSizes, flat: FlatModel, arguments: list[Any]) -> list[FreeSize]:
    names = {id(tensor): name for name, tensor in flat.named_inputs(arguments).items()}
    return [
        FreeSize(
            size["name"],
            [(names[id(tensor)], dimension) for tensor, dimension in places_of(size, flat.model, arguments)],
            (size["low"], size["high"]),
        )
        for size in sizes
    ]


def voxel_size(
    frames: list[Tensors], voxel_counts: list[int | None], taken: list[FreeSize]
) -> list[FreeSize]:
    """The inputs that have a row for each voxel that the first sparse layer sees."""
    places = [
        (name, 0)
        for name in frames[0]
        if all(frame[name].shape[:1] == (count,) for frame, count in zip(frames, voxel_counts, strict=True))
        and not any((name, 0) in size.places for size in taken)
    ]
    return [FreeSize("voxels", places)] if places else []


def time_model(model: torch.nn.Module, arguments: list[Any]) -> dict[str, Any]:
    """On a GPU if PyTorch has one that the model runs on. The model is left there."""
    if torch.cuda.is_available():
        with contextlib.suppress(Exception):
            gpu = torch.device("cuda", 0)
            moved = to_device(arguments, gpu)
            model.to(gpu)
            samples = time_call(lambda: model(*moved), gpu, seconds=1)["samples_us"]
            return {"host": torch.cuda.get_device_name(gpu), "samples_us": samples}
    model.to(CPU)
    with sparse.runnable_on_cpu():
        samples = time_call(lambda: model(*arguments), CPU, warm_up_runs=1, seconds=1)["samples_us"]
        return {"host": f"{platform.machine()} CPU, {torch.get_num_threads()} threads", "samples_us": samples}


def prepare(
    path: str,
    seed: int,
    frames: int,
    sizes: FreeSizes,
    taps: str,
    onnx_out: str,
    inputs_out: str,
    outputs_out: str,
) -> dict[str, Any]:
    warnings.simplefilter("ignore")
    file = ModelFile(Path(path), seed)
    require_exporter()
    arguments = [copied(file.inputs(CPU, seed + frame)) for frame in range(frames)]
    flat = FlatModel(file.build(CPU, "eval"), arguments[0], taps).eval()
    inputs = [flat.named_inputs(each) for each in arguments]
    if any(list(frame) != list(inputs[0]) for frame in inputs):
        raise HostError(f"{path}: {file.input_factory.__name__}() gives other tensors from call to call")
    free = free_sizes(sizes, flat, arguments[0])

    outputs, voxel_counts = [], []
    for frame in inputs:
        with blaming_user(f"{path}: Model.forward raised"), sparse.runnable_on_cpu(in_order=True) as seen:
            results = flat(*(tensor.clone() for tensor in frame.values()))
        outputs.append(
            dict(zip([*flat.last.outputs, *(f"tap:{tap}" for tap in flat.last.taps)], results, strict=True))
        )
        voxel_counts.append(seen[0] if seen else None)
    save_frames(inputs_out, inputs)
    save_frames(outputs_out, outputs)
    write_onnx(file.path, flat, inputs[0], free + voxel_size(inputs, voxel_counts, free), Path(onnx_out))

    stems = [name.removesuffix(".indices") for name in flat.last.outputs if name.endswith(".indices")]
    coordinates = {
        f"{stem}.{part}": f"{stem}.indices"
        for stem in stems
        for part in ("features", "indices")
        if f"{stem}.features" in flat.last.outputs
    }
    names = {"inputs": list(inputs[0]), "outputs": flat.last.outputs, "taps": flat.last.taps}
    return names | {"coordinates": coordinates} | time_model(flat.model, arguments[0])
