"""Lets code that was written for a GPU run on a machine without one, as far as that is possible."""

import contextlib
import functools
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from ..errors import is_users_file

Result = TypeVar("Result")
ASKED_FOR_A_GPU = re.compile(
    r"no NVIDIA driver|not compiled with CUDA|No (CUDA|HIP) GPUs|active drivers|(CUDA|ROCM)_HOME|libcuda"
    r"|ATen_cuda|_get_(cuda|rocm)_arch_flags|torch/cuda/|is_cuda|[\"']cuda[\"':]"
    r"|\b(on|be|a) (a )?(CUDA|GPU)\b|\bCUDA (tensor|device|is|error|driver)",
    re.IGNORECASE,
)


def frames_of(error: BaseException) -> traceback.StackSummary:
    return traceback.extract_tb((error.__cause__ or error).__traceback__)


def asked_for_a_gpu(error: BaseException) -> bool:
    frames, error = frames_of(error)[-3:], error.__cause__ or error
    users_line = [frame.line or "" for frame in frames[-1:] if isinstance(error, AssertionError)]
    clues = [str(error), *users_line, *(f"{frame.filename} {frame.name}" for frame in frames)]
    return not torch.cuda.is_available() and any(map(ASKED_FOR_A_GPU.search, clues))


def on_cpu(value: Any) -> Any:
    names_a_gpu = isinstance(value, str | torch.device) and re.fullmatch(r"cuda(:\d+)?", str(value))
    return "cpu" if names_a_gpu else value


class CpuAsCuda(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.cuda:
            return args[0]
        if getattr(func, "__self__", None) is torch.Tensor.is_cuda:
            return is_users_file(sys._getframe(1).f_code.co_filename)
        return func(*map(on_cpu, args), **{key: on_cpu(value) for key, value in (kwargs or {}).items()})


class CpuGenerator(torch.Generator):
    def __new__(cls, device: Any = "cpu") -> Any:
        return torch._C.Generator(on_cpu(device))


standing_in = False


def stand_in_for_the_gpu() -> None:
    global standing_in
    standing_in = True
    CpuAsCuda().__enter__()
    vars(torch).update(Generator=CpuGenerator)
    vars(torch.cuda).update(synchronize=lambda device=None: None, device=contextlib.nullcontext)


def with_stand_in_if_needed(action: Callable[[], Result]) -> Result:
    """Code that can use the CPU by itself must find no GPU, so the stand-in comes only after a failure."""
    try:
        return action()
    except Exception as error:
        builds_for_a_gpu = any("cpp_extension" in frame.filename for frame in frames_of(error))
        if standing_in or builds_for_a_gpu or not asked_for_a_gpu(error):
            raise
    stand_in_for_the_gpu()
    return action()


@contextlib.contextmanager
def bfloat16_as_float32(arguments: Any) -> Iterator[Any]:
    """The interpreter computes on bfloat16's bits as if they were integers, so it is given wider copies."""
    copies: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}

    def widen(tensor: torch.Tensor) -> torch.Tensor:
        if tensor.dtype != torch.bfloat16:
            return tensor
        storage = tensor.untyped_storage()
        whole = tensor.new_empty(0).set_(storage)
        _, wide = copies.setdefault(storage.data_ptr(), (whole, whole.float()))
        return wide.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())

    yield tree_map_only(torch.Tensor, widen, arguments)
    for whole, wide in copies.values():
        whole.copy_(torch.where(wide.isnan() & whole.isnan(), whole, wide.bfloat16()))


class Interpreter:
    """What Triton's interpreter has been asked to run."""

    def __init__(self) -> None:
        self.kernels: list[str] = []
        self.met_bfloat16 = False
        self.watching = False

    def watch(self) -> None:
        module = sys.modules.get("triton.runtime.interpreter")
        if self.watching or module is None:
            return
        self.watching = True
        launch = module.GridExecutor.__call__

        @functools.wraps(launch)
        def noting(executor: Any, *arguments: Any, **keywords: Any) -> Any:
            self.kernels.append(executor.fn.__name__)
            dtypes = [getattr(argument, "dtype", None) for argument in (*arguments, *keywords.values())]
            self.met_bfloat16 |= torch.bfloat16 in dtypes or "bfloat16" in executor.fn.__code__.co_names
            with bfloat16_as_float32((arguments, keywords)) as (wide_arguments, wide_keywords):
                return launch(executor, *wide_arguments, **wide_keywords)

        module.GridExecutor.__call__ = noting
        # There is no device to time on, so an autotuned kernel takes its first configuration.
        sys.modules["triton.runtime.autotuner"].Autotuner._bench = lambda *_, **__: [0.0, 0.0, 0.0]
