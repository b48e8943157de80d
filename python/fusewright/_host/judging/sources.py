"""Imports a problem's files, and a candidate's, as their own harnesses would."""

import builtins
import importlib.abc
import importlib.machinery
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from ..model_files import import_file
from .no_gpu import with_stand_in_if_needed


class NamedModules(importlib.abc.MetaPathFinder):
    """Finds `reference`, `task` and `utils` wherever the problem keeps them."""

    def __init__(self, files: dict[str, str]) -> None:
        self.files = files

    def find_spec(self, name: str, *_: Any) -> importlib.machinery.ModuleSpec | None:
        return importlib.util.spec_from_file_location(name, self.files[name]) if name in self.files else None


def prepare_imports(modules: dict[str, str]) -> None:
    sys.dont_write_bytecode = True
    sys.meta_path.insert(0, NamedModules(modules))
    sys.path.append(str(Path(modules["reference"]).parent))
    # Published examples use these names without importing them.
    vars(builtins).update(torch=torch, nn=torch.nn, F=torch.nn.functional)


def load(path: str, name: str) -> ModuleType:
    return with_stand_in_if_needed(lambda: import_file(Path(path), name))


def choose_device(gpu: int | None) -> torch.device:
    """A ROCm build of PyTorch is given its first GPU, which the program itself cannot see."""
    if torch.version.hip and torch.cuda.is_available():
        gpu = 0
    if gpu is None:
        return torch.device("cpu")
    torch.cuda.set_device(gpu)
    return torch.device("cuda", gpu)
