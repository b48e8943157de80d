"""The user's model, whichever kind of file it came in."""

import copy
import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.export.passes import move_to_device_pass

from ..._module.model_source import import_model_file
from ..model_files import ModelFile, seed_everything, to_device
from ..references import copied
from .foreign import load_program


class WithKeywords(torch.nn.Module):
    """Lets an exported program's keyword arguments be passed like the rest."""

    def __init__(self, inner: torch.nn.Module, keywords: list[str]) -> None:
        super().__init__()
        self.inner, self.keywords = inner, keywords

    def forward(self, *inputs: Any) -> Any:
        count = len(inputs) - len(self.keywords)
        return self.inner(*inputs[:count], **dict(zip(self.keywords, inputs[count:], strict=True)))


@dataclasses.dataclass
class Subject:
    device: torch.device
    model: torch.nn.Module
    inputs: Callable[[int], list[Any]]  # From a seed.
    build_twin: Callable[[type], torch.nn.Module]  # Constructs a ModelNew as the model was constructed.


def open_subject(source: dict[str, Any], device_name: str) -> Subject:
    """`source` has a model file's "path", "mode" and "seed"; or an export's description; or a "program"."""
    device = torch.device(device_name)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if "program" in source:
        program = load_program(source["program"])
        arguments, keywords = program.example_inputs

        def inputs(seed: int) -> list[Any]:
            seed_everything(seed)
            return list(to_device(copied([*arguments, *keywords.values()]), device))

        model = WithKeywords(copy.deepcopy(move_to_device_pass(program, device).module()), list(keywords))
        return Subject(device, model, inputs, lambda twin: WithKeywords(twin().to(device), list(keywords)))

    seed_everything(source["seed"])
    embedded = import_model_file("fusewright_exported", source["files"]) if "files" in source else None
    file = ModelFile(
        Path(source.get("path") or source["files"]["model_file"][0]), source["seed"], module=embedded
    )
    return Subject(
        device,
        file.build(device, source["mode"]),
        lambda seed: file.inputs(device, source["seed"] + seed),
        lambda twin: file.build(device, source["mode"], twin),
    )
