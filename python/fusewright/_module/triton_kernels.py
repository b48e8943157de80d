import functools
from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl


class InterpretedMath:
    """Stands in for libdevice, which Triton's interpreter lacks."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        function = getattr(torch, "round" if name == "rint" else name)

        def apply(*operands: Any) -> Any:
            like = sum(operands[1:], operands[0])
            values = function(*(torch.tensor(tl.cast(each, like.dtype).handle.data) for each in operands))
            return tl.tensor(type(like.handle)(values.numpy(), like.handle.dtype), like.type)

        return apply


def round_as_hardware_does() -> None:
    """The interpreter truncates to bfloat16, and misreads the smallest and largest 8-bit floats."""
    from triton.runtime import interpreter

    types = {"fp8e4nv": torch.float8_e4m3fn, "fp8e5": torch.float8_e5m2, "bf16": torch.bfloat16}
    types |= {"fp16": torch.float16, "fp32": torch.float32, "fp64": torch.float64}
    bits = {8: torch.uint8, 16: torch.uint16, 32: torch.uint32, 64: torch.uint64}
    original = interpreter._convert_float

    def convert(values: Any, source: Any, target: Any, rounding: Any) -> Any:
        if source.name not in types or target.name not in types or "RTZ" in str(rounding):
            return original(values, source, target, rounding)
        converted = torch.tensor(values).view(types[source.name]).to(types[target.name])
        return converted.view(bits[target.primitive_bitwidth]).numpy()

    interpreter._convert_float = convert


def keep_comparisons_boolean() -> None:
    """The interpreter labels a comparison with its operands' type, and so breaks it when it is broadcast."""
    from triton.runtime.interpreter import InterpreterBuilder

    original = InterpreterBuilder.binary_op

    def binary_op(*arguments: Any) -> Any:
        result = original(*arguments)
        result.dtype = tl.int1 if result.data.dtype == bool else result.dtype
        return result

    InterpreterBuilder.binary_op = binary_op


def scan_as_accurately_as_hardware() -> None:
    """A GPU scans as a tree, whose error is far below that of the interpreter's single chain."""
    from triton.runtime.interpreter import ScanOps

    def cumsum(scan: Any, values: Any) -> Any:
        data = values.handle.data
        sums = data.cumsum(scan.axis, "float64" if data.dtype.kind == "f" else None).astype(data.dtype)
        return [scan.to_tensor(sums, values.dtype)]

    ScanOps.cumsum = cumsum


def multiply_bfloat16_as_numbers() -> None:
    """The interpreter holds bfloat16 as integers, and its dot multiplies those."""
    from triton.runtime.interpreter import InterpreterBuilder

    original = InterpreterBuilder.create_dot

    def create_dot(builder: Any, a: Any, b: Any, *rest: Any) -> Any:
        if a.dtype == tl.bfloat16:
            a, b = (builder.cast_impl(each, tl.float32) for each in (a, b))
        return original(builder, a, b, *rest)

    InterpreterBuilder.create_dot = create_dot


IS_INTERPRETED = triton.knobs.runtime.interpret
if IS_INTERPRETED:
    libdevice = InterpretedMath()
    round_as_hardware_does()
    keep_comparisons_boolean()
    scan_as_accurately_as_hardware()
    multiply_bfloat16_as_numbers()


class TritonKernels:
    """Triton compiles and launches its own kernels, on whichever GPU is current."""

    launch = None

    @staticmethod
    def on_device(steps: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(steps)
        def run(launch: None, device: torch.device, *arguments: Any) -> Any:
            with torch.cuda.device(device.index if device.type == "cuda" else -1):
                return steps(launch, device, *arguments)

        return run
