"""Traces a model into a .pt2 archive of Core ATen operators."""

import contextlib
import functools
import importlib.util
import json
import operator
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch._decomp import get_decompositions
from torch.utils._pytree import SUPPORTED_SERIALIZED_TYPES, _register_namedtuple, tree_map_only

from ..._module.model_source import constructor_text, make_buffers
from .. import tf32
from ..errors import HostError, blaming_user, is_users_file
from ..model_files import ModelFile
from ..references import copied, tensors_in
from ..tracing_faults import mend_tracing
from .attributes import assignments_in, is_attribute, state_attributes
from .liveness import least_peak_bytes
from .sizes import FreeSizes, example_extent, places_of, resized

DESCRIPTION_VERSION = 1
TRACING_ADVICE = (
    "Python may not branch or loop on a tensor's values, or take a shape from them. "
    "Use torch.where and masks, or move that part out of the model."
)
# These have better definitions in the compiler than their decompositions.
LOWERED_DIRECTLY = (
    *(f"_native_batch_norm_legit_{kind}.default" for kind in ("functional", "no_training")),
    *(f"{kind}_pad{rank}d.default" for kind in ("reflection", "replication") for rank in (1, 2, 3)),
    *("unfold.default", "all.default", "all.dim", "all.dims", "var_mean.correction", "floor_divide.default"),
    *(f"{cell}.input" for cell in ("lstm", "gru", "rnn_tanh", "rnn_relu")),
    *("scaled_dot_product_attention.default", "select_scatter.default"),
)
# Core ATen keeps these, but PyTorch knows how to write them as gathers, which fuse.
ALSO_DECOMPOSED = (
    *(f"upsample_{kind}.vec" for kind in ("linear1d", "bilinear2d", "trilinear3d", "bicubic2d")),
    *(f"upsample_nearest{rank}d.vec" for rank in (1, 2, 3)),
    *("grid_sampler_2d.default", "addmv.default", "dist.default"),
)


def operator_named(name: str) -> Any:
    return operator.attrgetter(name)(torch.ops.aten)


def decomposed(program: torch.export.ExportedProgram) -> torch.export.ExportedProgram:
    table = torch.export.default_decompositions()
    for name in LOWERED_DIRECTLY:
        with contextlib.suppress(KeyError, AssertionError):
            table.pop(operator_named(name))
    table.update(get_decompositions([operator_named(name) for name in ALSO_DECOMPOSED]))  # type: ignore[arg-type]
    lowered: torch.export.ExportedProgram = program.run_decompositions(table)
    return lowered


def register_named_tuples(spec: Any) -> None:
    """PyTorch saves only those that have been given a name."""
    is_named = isinstance(spec.context, type) and hasattr(spec.context, "_fields")
    if is_named and spec.context not in SUPPORTED_SERIALIZED_TYPES:
        _register_namedtuple(spec.context, serialized_type_name=spec.context.__name__)
    for child in spec.children():
        register_named_tuples(child)


@contextlib.contextmanager
def modes_read_by(model: torch.nn.Module) -> Iterator[dict[str, bool]]:
    """Collects the layers whose `training` flag is read. The others run the same in either mode."""
    paths = {id(layer): path for path, layer in model.named_modules()}
    found: dict[str, bool] = {}
    running: list[None] = []

    def read(layer: torch.nn.Module) -> bool:
        training: bool = vars(layer)["training"]
        if running and id(layer) in paths:
            found[paths[id(layer)]] = training
        return training

    hooks = [
        model.register_forward_pre_hook(lambda *_: running.append(None)),
        model.register_forward_hook(lambda *_: running.clear()),
    ]
    torch.nn.Module.training = property(read, lambda layer, value: vars(layer).update(training=value))  # type: ignore[assignment]
    try:
        yield found
    finally:
        del torch.nn.Module.training
        for hook in hooks:
            hook.remove()


def source_files(model_file: ModelFile) -> dict[str, tuple[str, str]]:
    """The path and text of the model's file, and of each neighbour that it imported."""

    def entry(path: Path) -> tuple[str, str]:
        return str(path), importlib.util.decode_source(path.read_bytes()) if path.exists() else ""

    main = model_file.path.resolve()
    files = {"model_file": entry(main)}
    for name, module in sorted(sys.modules.items()):
        spec = getattr(module, "__dict__", {}).get("__spec__")
        if module is model_file.module or spec is None or name.partition(".")[0] == "fusewright":
            continue
        origin = spec.origin or ""
        if origin.endswith(".py") and is_users_file(origin) and spec.name == name:
            files[name] = entry(Path(origin))
            parts = name.split(".")
            for depth in range(1, len(parts)):  # A package need not have a file.
                files.setdefault(".".join(parts[:depth]), ("__init__.py", ""))
    return files


def tracing_inputs(model_file: ModelFile, device: torch.device) -> list[Any]:
    """Only shapes matter, so large inputs are left unwritten where the factory can do without values."""
    with contextlib.suppress(Exception), torch.device("meta"):
        shapes = model_file.input_factory()
        if sum(tensor.nbytes for tensor in tensors_in(shapes)) > 1 << 26 and isinstance(shapes, list | tuple):
            return list(
                tree_map_only(torch.Tensor, lambda tensor: torch.empty_like(tensor, device=device), shapes)
            )
    return model_file.inputs(device)


def trace(
    model_file: ModelFile, model: torch.nn.Module, inputs: list[Any], sizes: FreeSizes
) -> torch.export.ExportedProgram:
    mend_tracing()
    dimensions: dict[int, dict[int, Any]] = {}
    for size in sizes:
        free = torch.export.Dim(size["name"], min=size["low"], max=size["high"])
        for tensor, dimension in places_of(size, model, inputs):
            dimensions.setdefault(id(tensor), {})[dimension] = free
    shapes = torch.export.ShapesCollection()
    for tensor in tensors_in(inputs):
        if id(tensor) in dimensions:
            shapes[tensor] = dimensions[id(tensor)]
    try:
        return torch.export.export(
            model, tuple(inputs), dynamic_shapes=shapes if sizes else None, strict=False
        )
    except Exception:
        # If the model cannot even run, that is the clearer thing to say.
        with blaming_user(f"{model_file.path}: Model.forward raised"):
            device = next((each.device for each in tensors_in(inputs)), torch.device("cpu"))
            fresh = model_file.build(device, "train" if model.training else "eval")
            if sum(tensor.nbytes for tensor in tensors_in(inputs)) <= 1 << 26:
                fresh(*inputs)
        with blaming_user(f"{model_file.path}: Model.forward cannot be traced", TRACING_ADVICE):
            raise


def export_model(path: str, output: str, mode: str, seed: int, sizes: FreeSizes) -> None:
    warnings.simplefilter("ignore")
    export = functools.partial(export_on, ModelFile(Path(path), seed), output, mode, sizes)
    try:
        export(torch.device("cpu"))
    except HostError as error:
        # A model that names the GPU in its own code can be traced only there.
        if "cuda" not in str(error).lower() or not torch.cuda.is_available():
            raise
        export(torch.device("cuda"))


def export_on(model_file: ModelFile, output: str, mode: str, sizes: FreeSizes, device: torch.device) -> None:
    path, model, inputs = model_file.path, model_file.build(device, mode), tracing_inputs(model_file, device)
    if len(set(map(id, tensors_in(inputs)))) < len(tensors_in(inputs)):
        inputs = copied(inputs)  # One tensor given twice would be traced as one input.
    for size in sizes:
        size["example"] = example_extent(size, model, inputs)
        inputs = resized(
            model, inputs, size, max(size["example"], 2)
        )  # PyTorch takes a size of 1 to be fixed.
    with modes_read_by(model) as training, assignments_in(model) as assigned:
        program = trace(model_file, model, inputs, sizes)
    if state := state_attributes(model, program, assigned):
        model = model_file.build(device, mode)
        make_buffers(model, state)
        program = trace(model_file, model, inputs, sizes)
    peak_bytes = least_peak_bytes(program)
    with blaming_user(f"{path}: the traced model cannot be lowered to Core ATen"):
        program = decomposed(program)

    placeholders = {node.name: node.meta.get("val") for node in program.graph.find_nodes(op="placeholder")}
    traced = [placeholders.get(name) for name in program.graph_signature.user_inputs if isinstance(name, str)]
    traced_as = dict(zip(map(id, tensors_in(inputs)), tensors_in(traced), strict=True))
    for size in sizes:
        tensor, dimension = places_of(size, model, inputs)[0]
        size["symbol"] = str(traced_as[id(tensor)].shape[dimension])
    model_file_arguments = model_file.constructor_arguments()
    description = {
        "version": DESCRIPTION_VERSION,
        "mode": mode,
        "seed": model_file.seed,
        "files": source_files(model_file),
        "constructor": constructor_text(type(model), model_file_arguments, {}),
        "training": training,
        "tensor_attributes": [name for name in program.constants if is_attribute(model, name)],
        "state_attributes": state,
        "sizes": sizes,
        "tf32": tf32.allowed_now(),
        "peak_bytes": peak_bytes,
    }
    if sum(tensor.nbytes for tensor in tensors_in(inputs)) > 1 << 26:
        program.example_inputs = None
    with blaming_user(f"{path}: the traced model cannot be saved"):
        register_named_tuples(program.call_spec.in_spec)
        register_named_tuples(program.call_spec.out_spec)
        torch.export.save(program, output, extra_files={"fusewright.json": json.dumps(description)})
