"""Copies KernelBench's problems at sizes that a CPU runs quickly, for `fusewright suite`.

python benchmarks/shrink_problems.py KernelBench/level1 build/small/level1 [--megabytes 64] [--gigaflops 2]

The sizes that a file sets at its top level are halved, the batch first and then the largest, for as long as
the model still runs. A problem that stays too large is copied as small as it got.
"""

import argparse
import ast
import contextlib
import warnings
from pathlib import Path
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode

SMALLEST_SIZE = 16
SMALLEST_BATCH = 2


class LargestTensor(TorchDispatchMode):
    bytes = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        self.bytes = max(
            [self.bytes, *(each.nbytes for each in tree_leaves(result) if torch.is_tensor(each))]
        )
        return result


def excess(tree: ast.Module, limits: argparse.Namespace) -> float:
    """How many times over its limits the problem is. Nothing is allocated to find out."""
    names: dict[str, Any] = {"__name__": "problem"}
    with torch.no_grad(), torch.device("meta"), LargestTensor() as largest:
        exec(compile(tree, "problem", "exec"), names)
        model, inputs = names["Model"](*names["get_init_inputs"]()), names["get_inputs"]()
        with FlopCounterMode(display=False) as counter:
            model(*inputs)
    return float(
        max(largest.bytes / 1e6 / limits.megabytes, counter.get_total_flops() / 1e9 / limits.gigaflops)
    )


def sizes_in(tree: ast.Module) -> list[tuple[str, Any]]:
    return [
        (ast.unparse(statement.targets[0]), node)
        for statement in tree.body
        if isinstance(statement, ast.Assign)
        for node in ast.walk(statement.value)
        if isinstance(node, ast.Constant) and type(node.value) is int
    ]


def halve_something(tree: ast.Module, limits: argparse.Namespace, over: float) -> float | None:
    """Gives the new excess. Sizes that are equal may have to stay so, and are also tried together."""
    sizes = sizes_in(tree)
    batches = [[node] for name, node in sizes if "batch" in name and node.value > SMALLEST_BATCH]
    large = sorted({node.value for _, node in sizes if node.value >= 2 * SMALLEST_SIZE}, reverse=True)
    equals = [[node for _, node in sizes if node.value == value] for value in large]
    for nodes in batches + equals + [[node] for same in equals if len(same) > 1 for node in same]:
        old = nodes[0].value
        is_batch = nodes in batches
        new = max(SMALLEST_BATCH, min(old // 2, int(old / over**0.5))) if is_batch else old // 2
        for node in nodes:
            node.value = new
        with contextlib.suppress(Exception):
            if (now := excess(tree, limits)) < over:
                return now
        for node in nodes:
            node.value = old
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--megabytes", type=float, default=64, help="the largest tensor")
    parser.add_argument("--gigaflops", type=float, default=2)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    arguments.output.mkdir(parents=True, exist_ok=True)
    for path in sorted(arguments.problems.glob("*.py")):
        tree = ast.parse(path.read_text())
        try:
            over: float | None = excess(tree, arguments)
        except Exception as error:
            over = None
            print(f"{path.name} keeps its sizes, since it needs real values: {error}")
        while over is not None and over > 1:
            over = halve_something(tree, arguments, over)
        (arguments.output / path.name).write_text(ast.unparse(tree) + "\n")


if __name__ == "__main__":
    main()
