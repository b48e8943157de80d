import ctypes
import os
import platform
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from .cache import load_cached

# GCC's OpenMP library is the one that PyTorch has loaded, so kernels run on PyTorch's own threads.
THREAD_RUNNER = """
using i64 = long long;
using KernelFunction = void (*)(void* const*, i64, i64);
extern "C" void run_on_threads(KernelFunction kernel, void* const* arguments, i64 blocks, int threads) {
#pragma omp parallel for num_threads(threads) schedule(static, 1) if (threads > 1)
  for (int share = 0; share < threads; ++share) {
    kernel(arguments, blocks * share / threads, blocks * (share + 1) / threads);
  }
}
"""


class CpuKernels:
    """Compiles the kernels for this CPU, and launches them."""

    def __init__(self, source: str, flags: list[str]) -> None:
        names = [os.environ["CXX"]] if os.environ.get("CXX") else ["c++", "g++", "clang++"]
        compiler = next(filter(None, map(shutil.which, names)), None)

        def build(library: Path) -> None:
            if compiler is None:
                raise RuntimeError("This module needs a C++ compiler: install g++, or set CXX.")
            library.with_suffix(".cpp").write_text(source + THREAD_RUNNER)
            command = [compiler, *flags, str(library.with_suffix(".cpp")), "-o", str(library)]
            for threading in (["-fopenmp"], []):
                result = subprocess.run(command + threading, capture_output=True, text=True)
                if result.returncode == 0:
                    return
            raise RuntimeError(f"{compiler} could not build the kernels:\n{result.stderr[:2000]}")

        with open("/proc/cpuinfo") as info:
            features = next((line for line in info if line.startswith(("flags", "Features"))), "")
        key = f"{platform.machine()} {features} {flags} {source}{THREAD_RUNNER}"
        self.library = load_cached(key, build, lambda path: ctypes.CDLL(str(path)))
        self.run_on_threads = self.library.run_on_threads
        self.run_on_threads.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int]
        self.functions: dict[str, Any] = {}

    def launch(self, name: str, blocks: int, threads: int, *arguments: int) -> None:
        if name not in self.functions:
            self.functions[name] = ctypes.cast(self.library[name], ctypes.c_void_p)
        packed = (ctypes.c_int64 * len(arguments))(*arguments)
        if blocks > 0:
            self.run_on_threads(
                self.functions[name], packed, blocks, min(blocks, threads or torch.get_num_threads())
            )

    def replay(self, steps: Callable[..., int], arguments: tuple[int, ...]) -> None:
        steps(self.launch, *arguments)
