#!/usr/bin/env python3
"""Counts how many of a suite's modules KernelBench's own harness accepts, with its default settings.

    pip install pydantic requests tqdm
    benchmarks/kernelbench_harness.py KERNELBENCH_CHECKOUT SUITE_OUTPUT

Inputs are drawn on the GPU, since a core takes ten seconds over the largest.
Each verdict is kept in SUITE_OUTPUT/harness.json, and is not sought again.
"""

import argparse
import contextlib
import functools
import importlib
import io
import json
import multiprocessing
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock, patch

import torch

# The harness imports these for asking language models, which its check never does.
UNUSED_IMPORTS = ("dotenv", "litellm", "openai")
PASSED, NO_MEMORY = "passed", "out of memory"
# An input, two answers, and what comparing them takes.
COPIES_OF_MODEL = 6


class GpuMemory:
    """Lets the workers build their models at once, but bring no more to the GPU than it can hold."""

    def __init__(self, manager: Any) -> None:
        self.changed, self.taken = manager.Condition(), manager.Value("d", 0.0)

    @contextlib.contextmanager
    def holding(self, size: int) -> Iterator[None]:
        share = min(1, size / (0.85 * torch.cuda.mem_get_info()[1]))
        with self.changed:
            self.changed.wait_for(lambda: self.taken.value + share < 1.001)
            self.taken.value += share
        try:
            yield
            torch.cuda.empty_cache()
        finally:
            with self.changed:
                self.taken.value -= share
                self.changed.notify_all()


def verdict_on(checkout: Path, memory: GpuMemory, module: Path) -> tuple[str, str]:
    sys.modules.update(dict.fromkeys(UNUSED_IMPORTS, MagicMock()))
    sys.path.insert(0, str(checkout / "src"))
    harness = importlib.import_module("kernelbench.eval")
    name = f"{module.parent.name}/{module.stem}"
    problem = (checkout / "KernelBench" / f"{name}.py").read_text()
    size = COPIES_OF_MODEL * json.loads(module.with_suffix(".json").read_text())["memory"]["model_bytes"]
    check, stack = harness.run_and_check_correctness, contextlib.ExitStack()

    def check_in_turn(model: Any, new_model: Any, get_inputs: Any, **options: Any) -> Any:
        def wait_and_draw() -> Any:
            stack.enter_context(memory.holding(size))
            with torch.device("cuda"):
                return get_inputs()

        return check(model, new_model, wait_and_draw, **options)

    try:
        with (
            stack,
            patch.object(harness, "run_and_check_correctness", check_in_turn),
            contextlib.redirect_stdout(io.StringIO()),
            contextlib.redirect_stderr(io.StringIO()),
        ):
            result = harness.eval_kernel_against_ref(problem, module.read_text())
        facts = {key: str(value) for key, value in result.metadata.items()}
        why = next(
            (facts[key] for key in ("max_difference", "runtime_error", "compilation_error") if key in facts),
            str(facts),
        )
        verdict = PASSED if result.correctness else f"failed: {why}"
    except Exception as error:
        verdict = f"failed: {error}"
    return name, NO_MEMORY if NO_MEMORY in verdict or "ALLOC_FAILED" in verdict else verdict


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("checkout", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--jobs", type=int, default=8, help="one that lacks memory is tried again alone")
    options = parser.parse_args()
    kept = options.output / "harness.json"
    verdicts: dict[str, str] = json.loads(kept.read_text()) if kept.exists() else {}
    processes = multiprocessing.get_context("spawn")
    judge = functools.partial(verdict_on, options.checkout, GpuMemory(processes.Manager()))
    for jobs in (options.jobs, 1):
        modules = sorted(options.output.glob("modules/*/*.py"))
        left = [
            each
            for each in modules
            if verdicts.get(f"{each.parent.name}/{each.stem}", NO_MEMORY) == NO_MEMORY
        ]
        with processes.Pool(jobs) as pool:
            for name, verdict in pool.imap_unordered(judge, left):
                verdicts[name] = verdict
                kept.write_text(json.dumps(verdicts, indent=1))
    for name, verdict in sorted(verdicts.items()):
        if verdict != PASSED:
            print(f"{name}: {verdict:.200}")
    passed = Counter(name.partition("/")[0] for name, verdict in verdicts.items() if verdict == PASSED)
    for level, count in sorted(Counter(name.partition("/")[0] for name in verdicts).items()):
        print(f"{level}: {passed[level]} of {count} pass")


if __name__ == "__main__":
    main()
