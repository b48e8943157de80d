"""The program's own timer and comparison (src/measure), applied to PyTorch's calls and tensors."""

import ctypes
import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from .errors import HostError
from .machine import cuda_library

Callback = ctypes.CFUNCTYPE(ctypes.c_int)
MAX_RESULTS = 4096


@functools.cache
def entry_point() -> Any:
    function = ctypes.CDLL(str(Path(__file__).parents[2] / "libinstruments.so")).fusewright_instruments
    function.restype = ctypes.c_char_p
    return function


def ask(device: torch.device, request: dict[str, Any], callback: Any = None) -> Any:
    gpu = None
    if device.type == "cuda":
        gpu = torch.cuda.current_device() if device.index is None else device.index
    request |= {"gpu": gpu, "nvrtc": cuda_library("nvrtc"), "cupti": cuda_library("cupti")}
    reply = json.loads(entry_point()(json.dumps(request).encode(), callback))
    if "error" in reply:
        raise HostError(reply["error"], reply["kind"])
    return reply["result"]


def ask_with_callback(device: torch.device, request: dict[str, Any], call: Callable[[], object]) -> Any:
    """What `call` raises is raised again here."""
    raised: list[BaseException] = []

    def guarded() -> int:
        try:
            call()
        except BaseException as error:
            raised.append(error)
        return len(raised)

    try:
        return ask(device, request, Callback(guarded))
    except HostError:
        if raised:
            raise raised[0] from None
        raise


def time_call(
    call: Callable[[], object],
    device: torch.device,
    warm_up_runs: int = 2,
    min_runs: int = 5,
    max_runs: int = 100,
    seconds: float = 0.5,
) -> dict[str, Any]:
    """The fields of `Timing` in src/measure/timer.h. What `call` raises is raised again here."""
    effort = {"warm_up_runs": warm_up_runs, "min_runs": min_runs, "max_runs": max_runs, "seconds": seconds}
    return dict(ask_with_callback(device, {"do": "time", **effort}, call))


def time_once(
    call: Callable[[], object],
    results: Callable[[], list[tuple[int, int, int]]],
    device: torch.device,
    gate_seconds: float,
    listing: bool,
) -> dict[str, Any]:
    """Times a `WatchedCall` of src/measure/timer.h. `results` gives (to, from, bytes) for each result."""
    table = (ctypes.c_size_t * (1 + 3 * MAX_RESULTS))()

    def fill_table() -> None:
        words = [word for transfer in results() for word in transfer]
        table[: 1 + len(words)] = [len(words) // 3, *words]

    steps = [fill_table, call]
    request = {
        "do": "time once",
        "table": ctypes.addressof(table),
        "gate_seconds": gate_seconds,
        "listing": listing,
    }
    return dict(ask_with_callback(device, request, lambda: steps.pop()()))


def compile_ahead(gpu: int) -> None:
    ask(torch.device("cuda", gpu), {"do": "compile"})


def forget_activity(device: torch.device) -> None:
    ask(device, {"do": "forget"})


def plain_read_us(byte_count: int, device: torch.device) -> float:
    return float(ask(device, {"do": "read", "bytes": byte_count}))


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def compare(
    value: torch.Tensor, eager: torch.Tensor, truth: torch.Tensor, *, allowance: float = 0
) -> dict[str, Any]:
    """The fields of `Comparison` in src/measure/comparison.h. Shapes and dtypes must agree."""
    if (value.shape, value.dtype, truth.shape) != (eager.shape, eager.dtype, eager.shape):
        raise HostError("tensors of different shapes or types were compared", "internal")
    if not (eager.is_floating_point() or eager.is_complex()):
        truth = truth.to(eager.dtype)
    dense = [
        tensor.to(eager.device).resolve_conj().resolve_neg().contiguous() for tensor in (value, eager, truth)
    ]
    value, eager, truth = (torch.view_as_real(tensor) if tensor.is_complex() else tensor for tensor in dense)
    request = {
        "do": "compare",
        "value": value.data_ptr(),
        "eager": eager.data_ptr(),
        "truth": truth.data_ptr(),
        "count": eager.numel(),
        "dtype": dtype_name(eager.dtype),
        "truth_dtype": dtype_name(truth.dtype),
        "allowance": allowance,
    }
    return dict(ask(eager.device, request))
