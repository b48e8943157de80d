"""The memory through which tensors pass between the examiner and a contender."""

import contextlib
import fcntl
import mmap
import os
import socket
from typing import Any, cast

import torch

from ..errors import HostError
from . import gpu_memory
from .raw import Layout, bytes_of, from_bytes, layout_of, span_bytes

ALIGNMENT = 512  # Also the least poisoned gap between two tensors.
CONTENDERS_SOCKET = 4


def padded(size: int, unit: int = ALIGNMENT) -> int:
    return (size + 2 * unit - 1) // unit * unit


class Arena:
    def __init__(self, descriptor: int, size: int, on_gpu: bool, serial: int) -> None:
        self.facts = {"size": size, "on_gpu": on_gpu, "serial": serial}
        self.size, self.on_gpu, self.serial, self.descriptor = size, on_gpu, serial, descriptor
        self.memory: Any = gpu_memory.Mapping(descriptor, size) if on_gpu else mmap.mmap(descriptor, size)
        self.address = self.window(0, size).data_ptr()

    def __del__(self) -> None:
        os.close(self.descriptor)

    def window(self, offset: int, size: int) -> torch.Tensor:
        if offset < 0 or size < 0 or offset + size > self.size:
            raise ValueError("a tensor lies outside the shared memory")
        if size == 0:
            return torch.empty(0, dtype=torch.uint8, device="cuda" if self.on_gpu else "cpu")
        if self.on_gpu:
            return cast(torch.Tensor, self.memory.window(offset, size))
        return torch.frombuffer(self.memory, dtype=torch.uint8, count=size, offset=offset)

    def read(self, layout: Layout) -> torch.Tensor:
        """In place, unless the tensor belongs on another device."""
        return from_bytes(self.window(layout["offset"], span_bytes(layout)).to(layout["device"]), layout)

    def write(self, layout: Layout, tensor: torch.Tensor) -> None:
        self.window(layout["offset"], span_bytes(layout)).copy_(bytes_of(tensor))


class Sender:
    """The examiner's side. It owns the arena, and hands it to each contender over a socket of its own."""

    def __init__(self, device: torch.device) -> None:
        self.on_gpu = device.type == "cuda" and not torch.version.hip
        self.arena: Arena | None = None
        self.serial = 0
        self.serial_held_by: dict[int, int] = {}

    def make_arena(self, size: int) -> Arena:
        self.arena = None
        self.serial += 1
        size = padded(size, gpu_memory.GRANULE)
        if self.on_gpu:
            torch.cuda.empty_cache()
            try:
                return Arena(gpu_memory.create(size), size, True, self.serial)
            except HostError as error:
                if "out of memory" in str(error):
                    raise
                self.on_gpu = False  # This driver shares no memory, so tensors go through the host's.
        descriptor = os.memfd_create("tensors", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        os.ftruncate(descriptor, size)
        seal_against_resizing(descriptor)
        return Arena(descriptor, size, False, self.serial)

    def send(self, peer: int, tensors: list[torch.Tensor], room: int = 0) -> dict[str, Any]:
        """Copies the tensors in, and leaves `room` bytes behind them for the answer."""
        layouts, end = [], ALIGNMENT
        for tensor in tensors:
            layouts.append(layout_of(tensor) | {"offset": end})
            end += padded(span_bytes(layouts[-1]))
        if self.arena is None or self.arena.size < end + room:
            self.arena = self.make_arena(end + room)
        self.arena.window(0, end + room).fill_(gpu_memory.POISON)
        for layout, tensor in zip(layouts, tensors, strict=True):
            self.arena.write(layout, tensor)
        if self.serial_held_by.get(peer) != self.serial:
            self.serial_held_by[peer] = self.serial
            # A contender that has gone is noticed when it is next called.
            with contextlib.suppress(OSError), socket.socket(fileno=os.dup(peer)) as connection:
                socket.send_fds(connection, [b"!"], [self.arena.descriptor])
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return {"arena": self.arena.facts, "tensors": layouts, "room": [end, end + room]}


def seal_against_resizing(descriptor: int) -> None:
    """A contender that shrank the memory would crash the examiner."""
    fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SEAL)


class Receiver:
    def __init__(self) -> None:
        self.connection = socket.socket(fileno=CONTENDERS_SOCKET)
        self.connection.set_inheritable(False)
        self.arena: Arena | None = None

    def open(self, parcel: dict[str, Any]) -> tuple[Arena, list[torch.Tensor]]:
        if self.arena is None or self.arena.serial != parcel["arena"]["serial"]:
            self.arena = None
            self.arena = Arena(socket.recv_fds(self.connection, 1, 1)[1][0], **parcel["arena"])
        return self.arena, [self.arena.read(layout) for layout in parcel["tensors"]]
