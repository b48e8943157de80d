"""Runs a bare .cu file, given the entry point, arguments and launch shape that its comments declare."""

import ctypes
import sys
import tempfile
from collections.abc import Callable
from ctypes import byref, c_char_p, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import torch

from ..errors import HostError
from ..machine import cuda_library
from .gpu_memory import call_driver, driver
from .raw import layout_of, leaves

# NVRTC has no host headers. Device code needs only these few names from them.
HOST_HEADERS = "assert.h cassert cfloat climits cmath cstddef cstdint cstdio cstdlib float.h limits.h math.h"
HOST_HEADERS += " stddef.h stdint.h stdio.h stdlib.h cuda.h cuda_runtime.h device_launch_parameters.h"
HOST_NAMES = """#pragma once
typedef signed char int8_t; typedef short int16_t; typedef int int32_t; typedef long int64_t;
typedef unsigned char uint8_t; typedef unsigned short uint16_t; typedef unsigned uint32_t;
typedef unsigned long uint64_t; typedef unsigned long uintptr_t;
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fffffff)
#define FLT_MAX 3.402823466e+38f
#define FLT_MIN 1.175494351e-38f
#define FLT_EPSILON 1.192092896e-07f
#define INT_MAX 2147483647
#define INT_MIN (-INT_MAX - 1)
#define M_PI 3.14159265358979323846
"""


class DoesNotCompile(Exception):
    pass


def compile_cubin(path: Path, entry: str, capability: int) -> tuple[bytes, bytes]:
    """The image, and the entry point's name in it."""
    if not (library := cuda_library("nvrtc")):
        raise HostError("NVRTC was not found. It comes with PyTorch's CUDA wheels.", "environment")
    nvrtc, program, size, name = ctypes.CDLL(library), c_void_p(), c_size_t(), c_char_p()
    stubs = Path(tempfile.mkdtemp())
    (stubs / "host_names.h").write_text(HOST_NAMES)
    for header in HOST_HEADERS.split():
        (stubs / header).write_text('#include "host_names.h"\n')
    folders = [
        stubs,
        path.parent,
        *(found for root in sys.path for found in Path(root).glob("nvidia/*/include")),
    ]
    folders.append(Path("/usr/local/cuda/include"))
    options = [f"-arch=sm_{capability}{'a' * (capability >= 90)}", "-std=c++17", "-default-device"]
    options += [f"-I{include}" for folder in folders for include in (folder, folder / "cccl")]
    source = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    nvrtc.nvrtcCreateProgram(byref(program), source, bytes(path), 0, None, None)
    nvrtc.nvrtcAddNameExpression(program, entry.encode())
    if nvrtc.nvrtcCompileProgram(program, len(options), (c_char_p * len(options))(*map(str.encode, options))):
        nvrtc.nvrtcGetProgramLogSize(program, byref(size))
        nvrtc.nvrtcGetProgramLog(program, log := ctypes.create_string_buffer(size.value))
        raise DoesNotCompile(log.value.decode(errors="replace"))
    nvrtc.nvrtcGetCUBINSize(program, byref(size))
    nvrtc.nvrtcGetCUBIN(program, image := ctypes.create_string_buffer(size.value))
    nvrtc.nvrtcGetLoweredName(program, entry.encode(), byref(name))
    return image.raw, name.value or b""


def as_parameter(value: Any, size: int, place: int) -> Any:
    types: dict[int, Any] = {1: ctypes.c_int8, 2: ctypes.c_int16, 4: ctypes.c_int32, 8: ctypes.c_int64}
    if isinstance(value, torch.Tensor):
        types = {8: c_void_p}
    elif isinstance(value, float):
        types = {4: ctypes.c_float, 8: ctypes.c_double}
    if size not in types:
        raise TypeError(f"argument {place} is a {type(value).__name__}, but its parameter has {size} bytes")
    return types[size](value.data_ptr() if isinstance(value, torch.Tensor) else value)


class BareKernel:
    """`launch` is the `LaunchForm` of src/judge/launch_form.h."""

    def __init__(self, path: Path, launch: dict[str, str], has_gpu: bool) -> None:
        major, minor = torch.cuda.get_device_capability() if has_gpu else (9, 0)
        self.image, self.name = compile_cubin(path, launch["entry"], 10 * major + minor)
        if not has_gpu:
            raise HostError("it compiles for sm_90, but running it needs an NVIDIA GPU", "environment")
        self.expressions = {
            key: compile(f"[{launch[key]}]", f"the '{key}' comment of {path.name}", "eval")
            for key in ("arguments", "grid", "block", "shared")
        }
        self.function = c_void_p()
        self.parameter_sizes: list[int] = []
        self.expected: dict[str, Any] = {}  # The layouts of the reference's outputs.

    def load(self) -> None:
        module, offset, size = c_void_p(), c_size_t(), c_size_t()
        call_driver("cuModuleLoadData", byref(module), self.image)
        call_driver("cuModuleGetFunction", byref(self.function), module, self.name)
        sizes = self.parameter_sizes
        while (
            driver().cuFuncGetParamInfo(self.function, c_size_t(len(sizes)), byref(offset), byref(size)) == 0
        ):
            sizes.append(size.value)

    def __call__(self, arguments: Any, weights: dict[str, torch.Tensor]) -> dict[str, Any]:
        """The outputs by path, as `leaves` gives them."""
        if not self.function:
            self.load()
        outputs = {
            path: torch.empty(layout["shape"], dtype=getattr(torch, layout["dtype"]), device="cuda")
            for path, layout in self.expected.items()
        }
        inputs = [leaf.item() if is_number(leaf) else leaf for leaf in leaves(arguments).values()]
        names = {"inputs": inputs, "outputs": list(outputs.values()), "weights": weights}
        values = {
            key: eval(code, names | {"cdiv": lambda a, b: -(-a // b)})
            for key, code in self.expressions.items()
        }
        given, sizes = values["arguments"], self.parameter_sizes
        if len(given) != len(sizes):
            raise TypeError(f"the kernel takes {len(sizes)} arguments, but its comment gives {len(given)}")
        parameters = [as_parameter(given[place], size, place + 1) for place, size in enumerate(sizes)]
        pointers = (c_void_p * len(sizes))(*map(ctypes.addressof, parameters))
        shape = [int(extent) for key in ("grid", "block") for extent in [*values[key], 1, 1][:3]]
        shared, max_dynamic_shared = int(values["shared"][0]), 8
        try:
            call_driver("cuFuncSetAttribute", self.function, max_dynamic_shared, shared)
            call_driver("cuLaunchKernel", self.function, *shape, shared, None, pointers, None)
        except HostError as error:
            raise ValueError(f"grid {shape[:3]}, block {shape[3:]}, {shared} shared bytes: {error}") from None
        return outputs


def is_number(leaf: Any) -> bool:
    return isinstance(leaf, torch.Tensor) and leaf.dim() == 0 and not leaf.is_cuda


def as_reference(path: Path, launch: dict[str, str], outputs: str) -> Callable[..., Any]:
    """The file as a `ref_kernel`. `outputs` is an expression over `inputs` that allocates its results."""
    kernel = BareKernel(path, launch, torch.cuda.is_available())

    def run(*arguments: Any) -> Any:
        if torch.get_default_dtype() == torch.float64:  # The judge has widened the inputs.
            raise TypeError("a compiled kernel has no float64 form")
        like = leaves(eval(outputs, {"torch": torch, "inputs": list(leaves(arguments).values())}))
        kernel.expected = {name: layout_of(tensor) for name, tensor in like.items()}
        results = tuple(kernel(arguments, {}).values())
        return results[0] if len(results) == 1 else results

    return run
