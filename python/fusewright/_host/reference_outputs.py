"""Says what a model file returns, so that a definition can be checked before anything is generated."""

from pathlib import Path
from typing import Any

import torch

from .errors import HostError, blaming_user
from .model_files import ModelFile
from .references import tensors_in


def describe(path: str, device: str) -> list[dict[str, Any]]:
    file, place = ModelFile(Path(path)), torch.device(device)
    model, inputs = file.build(place, "eval"), file.inputs(place)
    with blaming_user("it raised"):
        outputs = tensors_in(model(*inputs))
    if not outputs:
        raise HostError("it returns no tensor")
    return [{"shape": list(each.shape), "dtype": str(each.dtype).removeprefix("torch.")} for each in outputs]
