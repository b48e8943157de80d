"""How much memory a traced model holds at once."""

from itertools import accumulate

import torch

from ..references import tensors_in


def least_peak_bytes(program: torch.export.ExportedProgram) -> int | None:
    """What eager needs beyond its inputs and weights, if operators take no workspace and each result is freed
    after its last use. The program must not be decomposed yet. None if a size is free."""
    nodes = list(program.graph.nodes)
    first: dict[torch.UntypedStorage, int] = {}
    last: dict[torch.UntypedStorage, int] = {}
    for step, node in enumerate(nodes):
        for tensor in tensors_in([each.meta.get("val") for each in (node, *node.all_input_nodes)]):
            if tensor.layout == torch.strided:
                first.setdefault(tensor.untyped_storage(), step)
                last[tensor.untyped_storage()] = step
    change = [0] * (len(nodes) + 1)
    for storage, step in first.items():
        if not isinstance(size := storage.nbytes(), int):
            return None
        if nodes[step].op != "placeholder":
            change[step] += size
            change[last[storage] + 1] -= size
    return max(accumulate(change))
