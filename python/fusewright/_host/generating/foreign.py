"""A .pt2 that was made elsewhere, and so comes without its model's source."""

import io
import json
import warnings
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_unflatten

from ..errors import HostError, blaming_user
from .exporting import decomposed

WEIGHTS_VERSION = 1


def load_program(path: str) -> torch.export.ExportedProgram:
    """PyTorch would unpickle the sample inputs freely, so they are read here, as plain tensors only."""
    warnings.simplefilter("ignore")
    without_samples, samples = io.BytesIO(), None
    with zipfile.ZipFile(path) as archive, zipfile.ZipFile(without_samples, "w") as copy:
        for name in archive.namelist():
            contents = archive.read(name)
            is_index = name.endswith(("_weights_config.json", "_constants_config.json"))
            is_old_pickle = name.endswith(".pt") and "/data/sample_inputs/" not in name
            if is_old_pickle or (
                is_index and any(each["use_pickle"] for each in json.loads(contents)["config"].values())
            ):
                raise HostError(
                    f"{path} holds pickled objects, which are not opened. Export it with plain tensors."
                )
            if "/data/sample_inputs/" in name:
                samples, contents = contents, b""
            copy.writestr(name, contents)
    without_samples.seek(0)
    with blaming_user(
        f"PyTorch {torch.__version__} cannot open {path}", "Export it again with this version."
    ):
        program = torch.export.load(without_samples)
    try:
        program.example_inputs = torch.load(io.BytesIO(samples or b""), weights_only=True, map_location="cpu")
    except Exception:
        program.example_inputs = invented_inputs(program)
    return program


def invented_inputs(program: torch.export.ExportedProgram) -> Any:
    def like(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        shape = [size if isinstance(size, int) else size.node.hint or 2 for size in value.shape]  # type: ignore[attr-defined]
        return (torch.randn(shape) if value.is_floating_point() else torch.randint(2, shape)).to(value.dtype)

    placeholders = zip(
        program.graph.find_nodes(op="placeholder"), program.graph_signature.input_specs, strict=True
    )
    values = [like(node.meta.get("val")) for node, spec in placeholders if spec.kind.name == "USER_INPUT"]
    return tree_unflatten(values, program.call_spec.in_spec)


def convert(path: str, output: str, weights: str) -> None:
    """Writes the program in Core ATen, and its weights for the generated module to load."""
    program = load_program(path)
    with blaming_user(f"{path} cannot be lowered to Core ATen"):
        program = decomposed(program)
        torch.export.save(program, output)
    signature = program.graph_signature
    held = program.state_dict | program.constants
    names = {
        "parameters": signature.parameters,
        "buffers": [name for name in signature.buffers if name not in signature.non_persistent_buffers],
        "unsaved_buffers": signature.non_persistent_buffers,
    }
    tensors = {kind: {name: held[name] for name in each} for kind, each in names.items()}
    torch.save({"version": WEIGHTS_VERSION, "tensors": tensors}, Path(weights))
