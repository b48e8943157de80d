"""`torch.compile` of the reference, which can do its compiling while another problem has the GPU."""

import contextlib
from collections.abc import Callable
from typing import Any

import torch

from .raw import Layout, Packed, from_bytes, span_bytes


class Compiled(Exception):
    pass


def hollow(layout: Layout) -> torch.Tensor:
    """A tensor that has its layout, but on a GPU no memory behind it."""
    size = span_bytes(layout)
    if layout["device"] == "cpu" or size < 1 << 20:
        return from_bytes(torch.zeros(size, dtype=torch.uint8, device=layout["device"]), layout)
    anchor = torch.empty(512, dtype=torch.uint8, device="cuda")
    storage = torch._C._construct_storage_from_data_pointer(anchor.data_ptr(), anchor.device, size)
    return from_bytes(anchor.new_empty(0).set_(storage), layout)


class CompiledBaseline:
    def __init__(self, reference: Callable[..., Any]) -> None:
        torch._dynamo.reset()
        self.reference = reference
        self.rehearsing = False
        self.run = torch.compile(reference, dynamic=False, backend=self.inductor)

    def inductor(self, graph: Any, examples: list[Any]) -> Callable[..., Any]:
        from torch._inductor.compile_fx import compile_fx

        compiled: Any = compile_fx(graph, examples)

        def run(*arguments: Any) -> Any:
            if self.rehearsing:
                raise Compiled
            return compiled(*arguments)

        return run

    def rehearse(self, frame: str, layouts: list[Layout]) -> None:
        """Compiles without running. A reference that is not one whole graph compiles at its first call."""
        whole = torch.compile(self.reference, dynamic=False, backend=self.inductor, fullgraph=True)
        self.rehearsing = True
        try:
            with contextlib.suppress(Exception):
                whole(*Packed(frame, [hollow(layout) for layout in layouts]).unpack())
        finally:
            self.rehearsing = False
