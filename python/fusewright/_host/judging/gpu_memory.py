"""GPU memory that two processes share through a file descriptor, which also crosses a sandbox's walls."""

import ctypes
import functools
import time
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

import torch

from ..errors import HostError

POSIX_DESCRIPTOR = 1  # CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
GRANULE = 2 << 20
WIPED_BYTES_PER_SECOND = 2e11  # About half of the bandwidth that an H200 was seen to lose to it.
POISON = 0xFF  # NaN in every float type.


@functools.cache
def driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def call_driver(function: str, *arguments: Any) -> None:
    if status := getattr(driver(), function)(*arguments):
        text = ctypes.c_char_p()
        driver().cuGetErrorString(status, byref(text))
        raise HostError(
            f"CUDA failed in {function}: {(text.value or b'unknown error').decode()}", "environment"
        )


def create(size: int) -> int:
    """A descriptor for `size` new bytes on the current GPU."""
    torch.cuda.synchronize()  # Makes the context current.
    pinned, on_device = 1, 1
    properties = (c_int * 8)(pinned, POSIX_DESCRIPTOR, on_device, torch.cuda.current_device())
    handle, descriptor = c_uint64(), c_int()
    call_driver("cuMemCreate", byref(handle), c_size_t(size), properties, c_uint64(0))
    try:
        call_driver("cuMemExportToShareableHandle", byref(descriptor), handle, POSIX_DESCRIPTOR, c_uint64(0))
    finally:
        driver().cuMemRelease(handle)
    return descriptor.value


class Mapping:
    """Shared memory in this process's address space, for as long as a tensor lies in it."""

    def __init__(self, descriptor: int, size: int) -> None:
        torch.cuda.synchronize()
        self.address, self.size = c_uint64(), c_size_t(size)
        handle, none = c_uint64(), c_uint64(0)
        call_driver("cuMemImportFromShareableHandle", byref(handle), c_void_p(descriptor), POSIX_DESCRIPTOR)
        try:
            call_driver("cuMemAddressReserve", byref(self.address), self.size, none, none, none)
            call_driver("cuMemMap", self.address, self.size, none, handle, none)
        finally:
            driver().cuMemRelease(handle)
        on_device, read_and_write = 1, 3
        access = (c_int * 3)(on_device, torch.cuda.current_device(), read_and_write)
        call_driver("cuMemSetAccess", self.address, self.size, access, c_size_t(1))

    def __del__(self) -> None:
        if getattr(self, "address", None):
            driver().cuCtxSynchronize()
            driver().cuMemUnmap(self.address, self.size)
            driver().cuMemAddressFree(self.address, self.size)

    def window(self, offset: int, size: int) -> torch.Tensor:
        return torch.as_tensor(Window(self, offset, size), device="cuda")


class Window:
    def __init__(self, mapping: Mapping, offset: int, size: int) -> None:
        self.mapping = mapping
        data = (mapping.address.value + offset, False)
        self.__cuda_array_interface__ = {"shape": (size,), "typestr": "|u1", "data": data, "version": 2}


def release_if_short(wanted_bytes: int | None) -> None:
    """The driver wipes freed memory in the background, which takes a tenth of the bandwidth from whatever is
    timed next. So memory is freed only when it is short, and the wiping is waited out."""
    if wanted_bytes is None:
        torch.cuda.empty_cache()
    elif torch.cuda.mem_get_info()[0] < wanted_bytes:
        reserved = torch.cuda.memory_reserved()
        torch.cuda.empty_cache()
        time.sleep((reserved - torch.cuda.memory_reserved()) / WIPED_BYTES_PER_SECOND)


def poison_free_blocks(coming_sizes: list[int]) -> None:
    """Fills what PyTorch's allocator will hand out next, once it holds blocks of these sizes."""
    reserved = [torch.empty(size, dtype=torch.uint8, device="cuda") for size in coming_sizes]
    del reserved
    torch.cuda.synchronize()
    for segment in torch.cuda.memory_snapshot():
        address = segment["address"]
        belongs_to_a_graph = any(segment.get("segment_pool_id", ()))
        for block in segment["blocks"]:
            if block["state"] == "inactive" and not belongs_to_a_graph:
                call_driver("cuMemsetD8_v2", c_uint64(address), POISON, c_size_t(block["size"]))
            address += block["size"]
