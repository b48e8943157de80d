"""Traces a flat model and writes it as ONNX, with the notes that src/import/onnx/importer.h reads."""

import ast
import dataclasses
from pathlib import Path
from typing import Any

import torch

from ..errors import HostError, blaming_user
from ..generating.exporting import TRACING_ADVICE
from ..tracing_faults import mend_tracing
from . import sparse
from .flat_model import FlatModel, Tensors

OPSET = 20
LARGEST_SINGLE_FILE = 1_500_000_000  # Protocol buffers end at 2 GB.


@dataclasses.dataclass
class FreeSize:
    name: str
    places: list[tuple[str, int]]  # Each an input's name and a dimension.
    bounds: tuple[int, int] | None = None  # Those of the voxels are given to `compile`.


def require_exporter() -> None:
    try:
        import onnxscript  # noqa: F401
    except ImportError as error:
        advice = "Run `pip install onnx onnxscript`."
        raise HostError(
            f"PyTorch's ONNX exporter is missing a package ({error}). {advice}", "environment"
        ) from None


def scatter_mean(
    base: torch.Tensor,
    dimension: int,
    index: torch.Tensor,
    source: torch.Tensor,
    reduce: str,
    *,
    include_self: bool = True,
) -> Any:
    """ONNX has no such reduction, and PyTorch's exporter writes a plain scatter in its place."""
    if reduce != "mean":
        return NotImplemented
    counts = torch.full_like(base, include_self).scatter_add(dimension, index, torch.ones_like(source))
    sums = (base if include_self else torch.zeros_like(base)).scatter_add(dimension, index, source)
    rounding = None if base.is_floating_point() else "floor"
    return torch.where(counts == 0, base, sums.div(counts.clamp(min=1), rounding_mode=rounding))


def traced(
    path: Path, model: FlatModel, inputs: Tensors, sizes: list[FreeSize]
) -> torch.export.ExportedProgram:
    inputs = {name: tensor.clone() for name, tensor in inputs.items()}
    dimensions: dict[str, dict[int, Any]] = {name: {} for name in inputs}
    for size in sizes:
        free = (
            torch.export.Dim(size.name, min=size.bounds[0], max=size.bounds[1])
            if size.bounds
            else torch.export.Dim.DYNAMIC
        )
        for name, dimension in size.places:
            dimensions[name][dimension] = free
            if inputs[name].shape[dimension] == 1:  # PyTorch takes a size of 1 to be fixed.
                inputs[name] = torch.cat([inputs[name]] * 2, dimension)
    mend_tracing()
    shapes = (tuple(dimensions.values()),) if sizes else None
    with (
        blaming_user(f"{path}: Model.forward cannot be traced", TRACING_ADVICE),
        sparse.as_custom_operators(),
    ):
        program = torch.export.export(model, tuple(inputs.values()), dynamic_shapes=shapes, strict=False)
        if any("scatter_reduce" in str(node.target) for node in program.graph.nodes):
            program = program.run_decompositions({torch.ops.aten.scatter_reduce.two: scatter_mean})
        return program


def count_sites_by_shape(graph: Any) -> None:
    """Replaces each SparseSiteCount, which only tracing needed, by the rows of its SparseSites."""
    from onnxscript import ir

    for count in [node for node in graph if node.op_type == "SparseSiteCount"]:
        sites = ir.node("SparseSites", count.inputs, count.attributes, domain=count.domain)
        rows = ir.node("Shape", sites.outputs, {"end": 1})
        scalar = ir.node("Squeeze", rows.outputs)
        ir.convenience.replace_nodes_and_values(
            graph, count, [count], [sites, rows, scalar], count.outputs, scalar.outputs
        )


def name_nodes_after_layers(graph: Any) -> None:
    counts: dict[str, int] = {}
    for node in graph:
        scopes = ast.literal_eval(node.metadata_props.get("pkg.torch.onnx.name_scopes", "[]"))
        layer = scopes[-2].removeprefix("model").removeprefix(".") if len(scopes) > 1 else ""
        name = f"{layer}/{node.op_type}".removeprefix("/")
        counts[name] = counts.get(name, 0) + 1
        node.name = name if counts[name] == 1 else f"{name}_{counts[name]}"
        node.metadata_props.clear()  # Stack traces would make the file depend on where it was made.


def write_onnx(path: Path, model: FlatModel, inputs: Tensors, sizes: list[FreeSize], output: Path) -> None:
    program = traced(path, model, inputs, sizes)
    with blaming_user(f"{path}: PyTorch cannot write the traced model as ONNX"):
        try:
            exported = torch.onnx.export(
                program,
                input_names=list(inputs),
                opset_version=OPSET,
                optimize=False,
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            while error.__cause__ is not None:
                error = error.__cause__  # type: ignore[assignment]
            raise error from None
    assert exported is not None
    graph: Any = exported.model.graph
    last = model.last

    # Taps stop being outputs before the graph is optimised, so that they change nothing in it. The marked
    # ones must survive that.
    values = list(graph.outputs)
    for name, value in zip([*last.outputs, *(f"tap:{tap}" for tap in last.taps)], values, strict=True):
        is_automatic = name.startswith("tap:") and name[4:] not in last.marked
        if is_automatic:
            graph.outputs.remove(value)
        while is_automatic and (source := value.producer()) is not None and source.op_type == "Identity":
            value = source.inputs[0]
        if not is_automatic or (
            value.producer() and not value.is_graph_output() and not value.name.startswith("tap:")
        ):
            value.name = name
    count_sites_by_shape(graph)
    exported.optimize()

    name_nodes_after_layers(graph)
    for size in sizes:
        for name, dimension in size.places:
            value = graph.inputs[list(inputs).index(name)]
            value.shape = value.shape.copy()
            value.shape[dimension] = size.name
    bounded = [
        f"{size.name}={size.bounds[0]}..{size.bounds[1]}@"
        + ",".join(f"{list(inputs).index(name)}:{dimension}" for name, dimension in size.places)
        for size in sizes
        if size.bounds
    ]
    if bounded:
        exported.model.metadata_props["fusewright.dynamic"] = ",".join(bounded)
    weight_bytes = sum(
        value.const_value.nbytes for value in graph.initializers.values() if value.const_value is not None
    )
    exported.save(output, external_data=weight_bytes > LARGEST_SINGLE_FILE)
