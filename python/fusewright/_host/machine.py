"""Facts about this Python and its PyTorch."""

import contextlib
import ctypes
import functools
import importlib.metadata
import importlib.util
import platform
import sys
from pathlib import Path
from typing import Any


def python() -> dict[str, Any]:
    folders = [sys.prefix, sys.base_prefix, *sys.path]
    return {"version": platform.python_version(), "executable": sys.executable, "folders": folders}


@functools.cache
def cuda_library(name: str) -> str:
    """The copy of one of NVIDIA's libraries that goes with PyTorch's CUDA, or "" if there is none."""
    import torch

    file = f"lib{name}.so.{(torch.version.cuda or '*').split('.')[0]}"
    places = [
        (Path(folder) / "nvidia", f"*/lib/{file}")
        for folder in (str(Path(torch.__file__).parents[1]), *sys.path)
    ]
    places += [(Path(sys.prefix) / "lib", file), (Path("/usr/local/cuda"), f"lib64/{file}")]
    places += [(Path("/usr/local/cuda"), f"extras/CUPTI/lib64/{file}"), (Path("/usr/lib"), f"*/{file}")]
    return next((str(path) for folder, pattern in places for path in sorted(folder.glob(pattern))), "")


def keep_freed_memory() -> None:
    """For a process that times nothing: mapping large tensors afresh costs more than computing them."""
    trim_threshold, most_mapped = -1, -4  # The numbers of glibc's settings.
    ctypes.CDLL(None).mallopt(most_mapped, 0)
    ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)


def triton_version() -> str:
    """Found without importing it, and "" if there is none."""
    if importlib.util.find_spec("triton") is None:
        return ""
    for package in ("triton", "pytorch-triton", "pytorch-triton-rocm", "triton-rocm"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            return importlib.metadata.version(package)
    return "unknown"


def pytorch() -> dict[str, Any]:
    import torch

    return {
        "version": str(torch.__version__),
        "cuda": torch.version.cuda,
        "gpus": torch.cuda.device_count() if torch.version.cuda and torch.cuda.is_available() else 0,
        "triton": triton_version(),
        "nvrtc": cuda_library("nvrtc"),
        "cupti": cuda_library("cupti"),
    }
