from pathlib import Path

import torch


class ModelFromWeights(torch.nn.Module):
    """Holds an exported program's weights under their own names."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        if not path.is_file():
            raise FileNotFoundError(
                f"{path} is missing. It was written beside this module, and must travel with it."
            )
        for kind, tensors in torch.load(path, weights_only=True)["tensors"].items():
            for name, tensor in tensors.items():
                *parents, leaf = name.split(".")
                owner: torch.nn.Module = self
                for parent in parents:
                    if parent not in owner._modules:
                        owner.add_module(parent, torch.nn.Module())
                    owner = owner.get_submodule(parent)
                if kind == "parameters":
                    owner.register_parameter(leaf, tensor)
                else:
                    owner.register_buffer(leaf, tensor, persistent=kind == "buffers")
