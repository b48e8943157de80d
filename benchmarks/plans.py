"""Plans models at full size for an H100, with no GPU, and sets each plan's peak memory beside eager's.

python benchmarks/plans.py build/dev/bin/plan_for_hopper KernelBench/level3/*.py [--compile]

Nothing is run. Both peaks count results and temporaries, and neither counts a library's workspace.
"""

import argparse
import json
import multiprocessing
import subprocess
import tempfile
import time
import weakref
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from pathlib import Path
from typing import Any

import torch
from fusewright._host.generating.exporting import export_model
from fusewright._host.model_files import ModelFile
from fusewright._host.references import tensors_in
from torch.utils._python_dispatch import TorchDispatchMode


class PeakMemory(TorchDispatchMode):
    held = peak = 0

    def release(self, size: int) -> None:
        self.held -= size

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        given = {each.untyped_storage() for each in tensors_in([args, kwargs])}
        for storage in {each.untyped_storage() for each in tensors_in(result)} - given:
            self.held += storage.nbytes()
            weakref.finalize(storage, self.release, storage.nbytes())
        self.peak = max(self.peak, self.held)
        return result


def eager_peak_bytes(path: Path) -> int:
    file, meta = ModelFile(path), torch.device("meta")
    model, inputs = file.build(meta, "train"), file.inputs(meta)
    with torch.no_grad(), meta, PeakMemory() as memory:
        model(*inputs)
    return memory.peak


def outline(options: argparse.Namespace, path: Path) -> dict[str, Any]:
    nvrtc = sorted(Path(torch.__file__).parents[1].glob("nvidia/*/lib/libnvrtc.so.*"))[-1:]
    with tempfile.TemporaryDirectory() as folder:
        archive = f"{folder}/model.pt2"
        try:
            export_model(str(path), archive, "train", 0, [])
            eager = eager_peak_bytes(path)
        except Exception as error:
            return {"model": str(path), "error": str(error)}
        start = time.monotonic()
        planned = subprocess.run(
            [options.planner, archive, *(nvrtc if options.compile else [])], capture_output=True, text=True
        )
    found = {"error": planned.stderr} if planned.returncode else json.loads(planned.stdout)
    return {"model": str(path), "eager_peak_bytes": eager, "seconds": time.monotonic() - start, **found}


def outline_apart(options: argparse.Namespace, path: Path) -> dict[str, Any]:
    """In a process of its own, since one that runs out of memory would leave a pool waiting for ever."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
        try:
            return process.submit(outline, options, path).result()
        except BrokenProcessPool:
            return {"model": str(path), "error": "its process died, perhaps for want of memory"}


def row_of(plan: dict[str, Any]) -> str:
    name = f"{Path(plan['model']).stem:44.44}"
    if "error" in plan:
        return f"{name} {plan['error'].strip():.300}"
    calls = sum(step["is_call"] for step in plan["steps"])
    peaks = f"{plan['peak_bytes'] / 1e6:9.1f} {plan['eager_peak_bytes'] / 1e6:9.1f}"
    return f"{name} {len(plan['steps']) - calls:7} {calls:5} {peaks} {plan['seconds']:7.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("planner", help="the plan_for_hopper executable")
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--compile", action="store_true", help="also compile the kernels")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--outlines", type=Path, help="a file for each plan's steps, as lines of JSON")
    options = parser.parse_args()
    print(f"{'':44} kernels calls   peak MB   eager's seconds")
    plans = []
    multiprocessing.set_forkserver_preload(["fusewright._host.generating.exporting"])
    with ThreadPoolExecutor(options.jobs) as pool:
        for plan in pool.map(partial(outline_apart, options), options.models):
            print(row_of(plan), flush=True)
            plans.append(plan)
    if options.outlines:
        options.outlines.write_text("".join(json.dumps(plan) + "\n" for plan in plans))
    made = [plan for plan in plans if "error" not in plan]
    within = sum(plan["peak_bytes"] <= plan["eager_peak_bytes"] for plan in made)
    print(f"{len(made)} of {len(plans)} were planned, and {within} of those need no more memory than eager.")


if __name__ == "__main__":
    main()
