"""Loads a model file: `Model`, `get_inputs()` or `get_fwd_args()`, and optionally `get_init_inputs()`."""

import importlib.machinery
import importlib.util
import random
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import patch

import torch
from torch.utils._pytree import tree_map_only

from .errors import HostError, blaming_user


def seed_everything(seed: int) -> None:
    random.seed(seed)
    torch.manual_seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed % 2**32)


def import_file(path: Path, name: str) -> ModuleType:
    """Runs a file as the module `name`, with its folder on the search path for its neighbours."""
    if not path.is_file():
        raise HostError(
            f"{path} is a folder, not a Python file" if path.is_dir() else f"{path} does not exist"
        )
    sys.path.insert(0, str(path.resolve().parent))
    loader = importlib.machinery.SourceFileLoader(name, str(path.resolve()))
    spec = importlib.util.spec_from_file_location(name, loader.path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # No __pycache__ is left beside the user's files.
    with blaming_user(f"{path} raised while it was imported"), patch.object(sys, "dont_write_bytecode", True):
        exec(compile(path.read_bytes(), loader.path, "exec", dont_inherit=True), vars(module))
    return module


def to_device(tree: Any, device: torch.device) -> Any:
    return tree_map_only(torch.Tensor, lambda tensor: tensor.to(device), tree)


def as_arguments(made: Any) -> list[Any]:
    return [] if made is None else list(made) if isinstance(made, list | tuple) else [made]


class ModelFile:
    def __init__(
        self, path: Path, seed: int = 0, name: str = "fusewright_model", module: ModuleType | None = None
    ) -> None:
        self.path = path
        self.seed = seed
        seed_everything(seed)
        self.module = module or import_file(path, name)
        if not isinstance(getattr(self.module, "Model", None), type):
            raise HostError(f"{path} defines no class named Model. Add one that extends torch.nn.Module.")
        if not issubclass(self.module.Model, torch.nn.Module):
            raise HostError(f"{path}: Model must extend torch.nn.Module.")
        factories = [getattr(self.module, name, None) for name in ("get_inputs", "get_fwd_args")]
        if not any(map(callable, factories)):
            advice = "Add one that returns the list of arguments for Model.forward."
            raise HostError(f"{path} defines neither get_inputs() nor get_fwd_args(). {advice}")
        self.input_factory: Callable[[], Any] = next(filter(callable, factories))

    def constructor_arguments(self) -> list[Any]:
        with blaming_user(f"{self.path}: get_init_inputs() raised"):
            return as_arguments(getattr(self.module, "get_init_inputs", list)())

    def build(self, device: torch.device, mode: str, model_class: type | None = None) -> torch.nn.Module:
        """`Model`, or a class with the same constructor, with the same weights each time."""
        model_class = model_class or self.module.Model
        seed_everything(self.seed)
        arguments = self.constructor_arguments()
        with blaming_user(f"{self.path}: constructing {model_class.__name__} raised"):
            model: torch.nn.Module = model_class(*arguments)
            model.to(device).train(mode == "train")
        return model

    def inputs(self, device: torch.device, seed: int | None = None) -> list[Any]:
        """Made on the device itself where the factory allows that, since they may not fit the host."""
        seed = self.seed if seed is None else seed
        with blaming_user(f"{self.path}: {self.input_factory.__name__}() raised"):
            try:
                seed_everything(seed)
                with device:
                    made = self.input_factory()
            except (RuntimeError, TypeError):
                if device.type == "cpu":
                    raise
                seed_everything(seed)
                made = self.input_factory()
        return list(to_device(as_arguments(made), device))
