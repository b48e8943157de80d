import ctypes
import glob
import os
import sys
import threading
from pathlib import Path
from typing import Any

import torch

from .cache import load_cached


def open_nvrtc() -> ctypes.CDLL:
    """The compiler that came with PyTorch's wheel, or else the system's."""
    name = f"libnvrtc.so.{str(torch.version.cuda).split('.')[0]}"
    for folder in (os.path.dirname(os.path.dirname(torch.__file__)), *sys.path):
        for path in glob.glob(os.path.join(glob.escape(folder), "nvidia", "*", "lib", name)):
            for builtins in Path(path).parent.glob("libnvrtc-builtins.so.*"):
                ctypes.CDLL(str(builtins))
            return ctypes.CDLL(path)
    return ctypes.CDLL(name)


def compile_cuda(source: str, architecture: str, cubin: Path) -> None:
    nvrtc, program, size = open_nvrtc(), ctypes.c_void_p(), ctypes.c_size_t()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernels.cu", 0, None, None)
    options = (ctypes.c_char_p * 3)(f"-arch={architecture}".encode(), b"--std=c++17", b"-default-device")
    failed = nvrtc.nvrtcCompileProgram(program, len(options), options)
    getter = "nvrtcGetProgramLog" if failed else "nvrtcGetCUBIN"
    nvrtc[getter + "Size"](program, ctypes.byref(size))
    result = ctypes.create_string_buffer(size.value)
    nvrtc[getter](program, result)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    if failed:
        raise RuntimeError(
            f"NVRTC could not build the kernels for {architecture}:\n{result.value.decode()[:2000]}"
        )
    cubin.write_bytes(result.raw)


class CudaKernels:
    """Compiles the kernels for one GPU, and launches them on its current stream."""

    def __init__(
        self,
        source: str,
        device: torch.device,
        oldest: int,
        shared_bytes: dict[str, int],
        or_newer: bool = True,
    ) -> None:
        properties = torch.cuda.get_device_properties(device)
        architecture = f"sm_{properties.major}{properties.minor}"
        needed = max(shared_bytes.values(), default=0)
        is_served = properties.major >= oldest // 10 if or_newer else architecture == f"sm_{oldest}"
        if not is_served or properties.shared_memory_per_block_optin < needed:
            raise RuntimeError(
                f"This module was made for sm_{oldest}{' or newer' if or_newer else ''} "
                f"with {needed} bytes of shared memory, "
                f"but {properties.name} is {architecture} with {properties.shared_memory_per_block_optin}."
            )
        architecture += "" if or_newer else "a"
        self.index, self.shared_bytes, self.has_clusters = device.index, shared_bytes, oldest >= 90
        self.driver = ctypes.CDLL("libcuda.so.1")
        self.launch_kernel = self.driver.cuLaunchKernel
        self.launch_kernel.argtypes = [ctypes.c_void_p, *[ctypes.c_uint] * 7, *[ctypes.c_void_p] * 3]
        self.context, self.module = ctypes.c_void_p(), ctypes.c_void_p()
        self.check(self.driver.cuDevicePrimaryCtxRetain(ctypes.byref(self.context), self.index))
        load_cached(
            f"{architecture} {torch.version.cuda} {source}",
            lambda cubin: compile_cuda(source, architecture, cubin),
            lambda cubin: self.in_context(
                self.driver.cuModuleLoadData, ctypes.byref(self.module), cubin.read_bytes()
            ),
        )
        self.functions: dict[str, Any] = {}
        self.lock = threading.Lock()

    def check(self, status: int) -> None:
        if status != 0:
            message = ctypes.c_char_p()
            self.driver.cuGetErrorString(status, ctypes.byref(message))
            raise RuntimeError(f"CUDA error: {(message.value or b'unknown').decode()}")

    def in_context(self, function: Any, *arguments: Any) -> None:
        self.check(self.driver.cuCtxPushCurrent_v2(self.context))
        status = function(*arguments)
        self.driver.cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p()))
        self.check(status)

    def bind(self, name: str, count: int) -> Any:
        function, shared_bytes = ctypes.c_void_p(), self.shared_bytes.get(name, 0)
        self.in_context(self.driver.cuModuleGetFunction, ctypes.byref(function), self.module, name.encode())
        if shared_bytes:
            max_dynamic_shared_bytes = 8
            self.in_context(self.driver.cuFuncSetAttribute, function, max_dynamic_shared_bytes, shared_bytes)
        if self.has_clusters:
            allow_large_clusters = 14
            self.in_context(self.driver.cuFuncSetAttribute, function, allow_large_clusters, 1)
        values = (ctypes.c_int64 * count)()
        addresses = (ctypes.c_void_p * count)(*(ctypes.addressof(values) + 8 * each for each in range(count)))
        return self.functions.setdefault(name, (function, shared_bytes, values, addresses))

    def launch(self, name: str, blocks: int, threads: int, *arguments: int) -> None:
        function, shared_bytes, values, addresses = self.functions.get(name) or self.bind(
            name, len(arguments)
        )
        stream = torch._C._cuda_getCurrentRawStream(self.index)
        call = (function, blocks, 1, 1, threads, 1, 1, shared_bytes, stream, addresses, None)
        with self.lock:
            values[:] = arguments
            # The launch is refused if this thread has no context yet, or another GPU's.
            if blocks > 0 and self.launch_kernel(*call) != 0:
                self.in_context(self.launch_kernel, *call)
