import ctypes
import itertools
from typing import Any

Launch = tuple[Any, ...]  # A kernel's name, its blocks, its threads and its arguments.


class KernelNode(ctypes.Structure):
    """CUDA_KERNEL_NODE_PARAMS."""

    _fields_ = (
        ("function", ctypes.c_void_p),
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("shared_bytes", ctypes.c_uint),
        ("arguments", ctypes.c_void_p),
        ("unused", ctypes.c_void_p * 3),
    )


class KernelGraph:
    """A chain of launches as one CUDA graph. It owns no memory. The GPU's context must be current."""

    def __init__(self, kernels: Any, launches: list[Launch]) -> None:
        self.kernels, self.launches = kernels, list(launches)
        self.nodes = [ctypes.c_void_p() for _ in launches]
        self.graph, self.executable = ctypes.c_void_p(), ctypes.c_void_p()
        driver, check = kernels.driver, kernels.check
        check(driver.cuGraphCreate(ctypes.byref(self.graph), 0))
        for node, launch in zip(self.nodes, launches, strict=True):
            no_parents = None, ctypes.c_size_t(0)
            check(
                driver.cuGraphAddKernelNode_v2(
                    ctypes.byref(node), self.graph, *no_parents, self.describe(launch)
                )
            )
        programmatic = ctypes.byref((ctypes.c_uint8 * 8)(1, 0, 1))  # CUgraphEdgeData.
        for pair in itertools.pairwise(self.nodes):
            ends, one = map(ctypes.byref, pair), ctypes.c_size_t(1)
            if kernels.overlaps:
                check(driver.cuGraphAddDependencies_v2(self.graph, *ends, programmatic, one))
            else:
                check(driver.cuGraphAddDependencies(self.graph, *ends, one))
        check(
            driver.cuGraphInstantiateWithFlags(ctypes.byref(self.executable), self.graph, ctypes.c_uint64(0))
        )

    def describe(self, launch: Launch) -> Any:
        name, blocks, threads, *arguments = launch
        function, shared_bytes, values, addresses = self.kernels.bound(name, len(arguments))
        values[:] = arguments
        shape = (blocks, 1, 1), (threads, 1, 1), shared_bytes
        return ctypes.byref(KernelNode(function, *shape, ctypes.addressof(addresses)))

    def update(self, launches: list[Launch]) -> None:
        """Replays that are already queued keep their old arguments."""
        set_node = self.kernels.driver.cuGraphExecKernelNodeSetParams_v2
        for index, launch in enumerate(launches):
            if launch != self.launches[index]:
                self.kernels.check(set_node(self.executable, self.nodes[index], self.describe(launch)))
                self.launches[index] = launch
