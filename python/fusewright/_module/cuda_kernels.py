import ctypes
import functools
import glob
import hashlib
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch

from .cache import load_cached
from .cuda_graphs import KernelGraph, Launch

BEFORE_EACH_KERNEL = "\n// ---- Kernel ----\n"
FEWEST_LAUNCHES_IN_A_GRAPH = 3
GRAPHS_PER_SEQUENCE = 4  # A loop's tensors usually take turns among a few addresses.
MAY_START_EARLY = (ctypes.c_int * 18)(6, 0, 1)  # CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION.


class LaunchConfig(ctypes.Structure):
    _fields_ = (
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("shared_bytes", ctypes.c_uint),
        ("stream", ctypes.c_void_p),
        ("attributes", ctypes.c_void_p),
        ("attribute_count", ctypes.c_uint),
    )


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
    cubin.write_bytes(hashlib.sha256(result.raw).digest() + result.raw)


def cubin_of(source: str, architecture: str) -> bytes:
    def read_if_whole(path: Path) -> bytes:
        data = path.read_bytes()
        if hashlib.sha256(data[32:]).digest() != data[:32]:
            raise RuntimeError(f"{path} is damaged")
        return data[32:]

    key = f"checked {architecture} {torch.version.cuda} {source}"
    return load_cached(key, lambda path: compile_cuda(source, architecture, path), read_if_whole)


def one_share_per_core(source: str) -> list[str]:
    headers, *kernels = source.split(BEFORE_EACH_KERNEL)
    shares = min(len(kernels), len(os.sched_getaffinity(0)))
    return ["\n".join([headers, *kernels[first::shares]]) for first in range(shares)]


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
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            self.cubins = list(
                pool.map(lambda share: cubin_of(share, architecture), one_share_per_core(source))
            )
        self.functions: dict[str, Any] = {}
        self.graphs: dict[Any, dict[tuple[int, ...], KernelGraph]] = {}  # The least recently used first.
        self.overlaps = properties.major >= 9 and hasattr(self.driver, "cuGraphAddDependencies_v2")
        self.lock = threading.Lock()

    @functools.cached_property
    def context(self) -> ctypes.c_void_p:
        context = ctypes.c_void_p()
        self.check(self.driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), self.index))
        return context

    @functools.cached_property
    def modules(self) -> list[ctypes.c_void_p]:
        modules = [ctypes.c_void_p() for _ in self.cubins]
        for module, cubin in zip(modules, self.cubins, strict=True):
            self.in_context(self.driver.cuModuleLoadData, ctypes.byref(module), cubin)
        return modules

    def find(self, function: ctypes.c_void_p, name: str) -> int:
        """Only the module that has the kernel's code is asked, since memcheck reports every miss."""
        section = f".text.{name}\0".encode()
        place = next(place for place, cubin in enumerate(self.cubins) if section in cubin)
        return int(
            self.driver.cuModuleGetFunction(ctypes.byref(function), self.modules[place], name.encode())
        )

    def check(self, status: int) -> None:
        if status != 0:
            message = ctypes.c_char_p()
            self.driver.cuGetErrorString(status, ctypes.byref(message))
            raise RuntimeError(f"CUDA error: {(message.value or b'unknown').decode()}")

    def in_context(self, function: Any, *arguments: Any) -> None:
        self.check(self.driver.cuCtxPushCurrent_v2(self.context))
        try:
            self.check(function(*arguments))
        finally:
            self.driver.cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p()))

    def bind(self, name: str, count: int) -> Any:
        function, shared_bytes = ctypes.c_void_p(), self.shared_bytes.get(name, 0)
        self.in_context(self.find, function, name)
        if shared_bytes:
            max_dynamic_shared_bytes = 8
            self.in_context(self.driver.cuFuncSetAttribute, function, max_dynamic_shared_bytes, shared_bytes)
        if self.has_clusters:
            allow_large_clusters = 14
            self.in_context(self.driver.cuFuncSetAttribute, function, allow_large_clusters, 1)
        values = (ctypes.c_int64 * count)()
        addresses = (ctypes.c_void_p * count)(*(ctypes.addressof(values) + 8 * each for each in range(count)))
        return self.functions.setdefault(name, (function, shared_bytes, values, addresses))

    def bound(self, name: str, count: int) -> Any:
        return self.functions.get(name) or self.bind(name, count)

    def launch(self, name: str, blocks: int, threads: int, *arguments: int) -> None:
        function, shared_bytes, values, addresses = self.bound(name, len(arguments))
        stream = torch._C._cuda_getCurrentRawStream(self.index)
        call = (function, blocks, 1, 1, threads, 1, 1, shared_bytes, stream, addresses, None)
        with self.lock:
            values[:] = arguments
            # The launch is refused if this thread has no context yet, or another GPU's.
            if blocks > 0 and self.launch_kernel(*call) != 0:
                self.in_context(self.launch_kernel, *call)

    def replay(self, steps: Callable[..., int], arguments: tuple[int, ...]) -> None:
        """Runs a LaunchSequence's steps, as one graph where that is allowed and worth it."""
        stream = ctypes.c_void_p(torch._C._cuda_getCurrentRawStream(self.index))
        with self.lock:
            self.in_context(self.replay_on, stream, steps, arguments)

    def replay_on(
        self, stream: ctypes.c_void_p, steps: Callable[..., int], arguments: tuple[int, ...]
    ) -> int:
        is_captured = ctypes.c_int()
        if stream:
            self.check(self.driver.cuStreamIsCapturing(stream, ctypes.byref(is_captured)))
        may_use_graph = steps in self.graphs and not is_captured  # A single call would not repay making one.
        graphs = self.graphs.setdefault(steps, {})
        graph = graphs.pop(arguments, None) if may_use_graph else None
        if graph is None:
            launches: list[Launch] = []
            steps(lambda *launch: launches.append(launch), *arguments)
            is_whole = all(blocks > 0 for _, blocks, *_ in launches)
            if not (may_use_graph and is_whole and len(launches) >= FEWEST_LAUNCHES_IN_A_GRAPH):
                self.launch_in_turn(stream, [launch for launch in launches if launch[1] > 0])
                return 0
            if len(graphs) < GRAPHS_PER_SEQUENCE:
                graph = KernelGraph(self, launches)
            else:
                graph = graphs.pop(next(iter(graphs)))
                graph.update(launches)
        graphs[arguments] = graph
        return int(self.driver.cuGraphLaunch(graph.executable, stream))

    def launch_in_turn(self, stream: ctypes.c_void_p, launches: list[Launch]) -> None:
        config = LaunchConfig((1, 1, 1), (1, 1, 1), 0, stream, ctypes.addressof(MAY_START_EARLY), 0)
        for name, blocks, threads, *arguments in launches:
            function, config.shared_bytes, values, addresses = self.bound(name, len(arguments))
            config.grid[0], config.block[0], values[:] = blocks, threads, arguments
            self.check(self.driver.cuLaunchKernelEx(ctypes.byref(config), function, addresses, None))
            config.attribute_count = self.overlaps
