"""What one call did: the operators it ran, the code it entered and the memory it took."""

import contextlib
import ctypes
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Any

import torch

from ..instruments import dtype_name
from ..references import LightMode, tensors_in
from ..tf32 import allowed_now, place_of_rounded_factors

ONLY_ALLOCATES = re.compile(r"aten\.(new_)?empty|aten\.(_unsafe_view|set_|lift_fresh)$")


class Operators(LightMode):
    """Lists the operators that compute, in order. With `operator_work` as the counter, also their FLOPs."""

    def __init__(self, counter: Any = None) -> None:
        super().__init__()
        self.ran: list[dict[str, Any]] = []
        self.draws = False
        self.may_round = False  # Some factors to TF32, on a GPU.
        self.most_elements = 0  # In any one result.
        self.counter = counter

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        start = time.perf_counter()
        result = func(*args, **(kwargs or {}))
        microseconds, name = 1e6 * (time.perf_counter() - start), str(func.overloadpacket)
        if not func.is_view and not ONLY_ALLOCATES.match(name):
            self.draws |= torch.Tag.nondeterministic_seeded in func.tags
            self.may_round |= place_of_rounded_factors(func, args) is not None
            self.may_round |= "scaled_dot_product" in name and allowed_now()["matmuls"]
            self.most_elements = max([self.most_elements, *map(torch.Tensor.numel, tensors_in(result))])
            self.ran.append({"name": name, "duration_us": microseconds})
            if self.counter and (flops := self.counter.matrix_flops(func, args, kwargs or {}, result)):
                dtype = dtype_name(tensors_in(args)[0].dtype)
                self.ran[-1] |= {"flops": flops, "dtype": dtype, "tf32": self.counter.may_use_tf32(func)}
        return result


@contextlib.contextmanager
def functions_entered(file: str) -> Iterator[set[str]]:
    names: set[str] = set()

    def note(frame: FrameType, event: str, _: Any) -> None:
        if event == "call" and frame.f_code.co_filename == file:
            names.add(frame.f_code.co_name)

    sys.setprofile(note)
    try:
        yield names
    finally:
        sys.setprofile(None)


def kilobytes_in(file: str, field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+)", Path(file).read_text())
    return 1024 * int(found[1]) if found else 0


class PeakMemory:
    """The most that was held at once since this was made, beyond what was held then."""

    def __init__(self, device: torch.device) -> None:
        self.on_gpu = device.type == "cuda"
        self.start: int | None = None
        if self.on_gpu:
            torch.cuda.reset_peak_memory_stats()
            self.start = torch.cuda.memory_allocated()
            return
        with contextlib.suppress(OSError, AttributeError):
            ctypes.CDLL(None).malloc_trim(0)
            Path("/proc/self/clear_refs").write_text("5")
            self.start = kilobytes_in("/proc/self/status", "VmRSS")

    def bytes(self) -> int | None:
        peak = (
            torch.cuda.max_memory_allocated() if self.on_gpu else kilobytes_in("/proc/self/status", "VmHWM")
        )
        return None if self.start is None else max(0, peak - self.start)
