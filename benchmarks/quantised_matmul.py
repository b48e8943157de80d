#!/usr/bin/env python3
"""Generates a module for a model with 4-bit weights, and times it beside its peers in one process.

    benchmarks/quantised_matmul.py examples/int4_linear.py

The peers are eager, torch.compile, PyTorch's hand-written int4 kernel at the same sizes, and a kernel that
only reads the same bytes. docs/performance.md has the method.
"""

import argparse
import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch


def generate(options: argparse.Namespace, folder: Path) -> tuple[dict[str, Any], float]:
    command = [options.program, "generate", options.model, "--output", folder / "module.py", "--json"]
    caches = {"XDG_CACHE_HOME": str(folder), "TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor")}
    environment = os.environ | caches | {"FUSEWRIGHT_PYTHON": sys.executable}
    start = time.monotonic()
    result = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
    return json.loads(result.stdout), time.monotonic() - start


def pytorch_int4(x: torch.Tensor, columns: int, group: int) -> Callable[[], object]:
    x, depth = x.reshape(-1, x.shape[-1]).bfloat16(), x.shape[-1]
    terms = torch.rand(depth // group, columns, 2, device=x.device).bfloat16()
    if x.is_cuda:
        codes = torch.randint(256, (columns, depth // 2), dtype=torch.uint8, device=x.device)
        return functools.partial(
            torch._weight_int4pack_mm, x, torch._convert_weight_to_int4pack(codes, 8), group, terms
        )
    packed = torch._convert_weight_to_int4pack_for_cpu(
        torch.randint(16, (columns, depth), dtype=torch.int32), 8
    )
    return functools.partial(torch._weight_int4pack_mm_for_cpu, x, packed, group, terms)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("--group", type=int, default=128, help="the group size for PyTorch's int4 kernel")
    parser.add_argument("--max-autotune", action="store_true", help="also time torch.compile in that mode")
    parser.add_argument("--program", default=Path(__file__).parents[1] / "build/dev/bin/fusewright")
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        report, first_seconds = generate(options, folder)
        second_report, second_seconds = generate(options, folder)
        print(f"{report['hardware']['name']}, PyTorch {report['versions']['torch']}")
        print(f"generate: {first_seconds:.0f} s with empty caches, {second_seconds:.0f} s again")
        print(
            *(f"{step['name']}: {step['schedule']}, {step['tuning']}" for step in second_report["steps"]),
            sep="\n",
        )

        # The program has unpacked its timer into the cache.
        sys.path.insert(0, str(next(folder.glob("fusewright/python/*"))))
        from fusewright._host.instruments import plain_read_us, time_call
        from fusewright._host.model_files import ModelFile, import_file

        device, file = torch.device(report["hardware"]["device"]), ModelFile(options.model)
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder / "inductor")
        model, (x,) = file.build(device, "eval"), file.inputs(device)
        runners = {
            "Fusewright": file.build(device, "eval", import_file(folder / "module.py", "generated").ModelNew),
            "eager": model,
            "torch.compile": torch.compile(model, dynamic=False),
        }
        if options.max_autotune:
            runners["max-autotune"] = torch.compile(model, dynamic=False, mode="max-autotune-no-cudagraphs")
        calls: dict[str, Any] = {name: functools.partial(run, x) for name, run in runners.items()}
        calls["PyTorch's int4 kernel"] = pytorch_int4(x, model(x).shape[-1], options.group)
        floor = plain_read_us(report["roofline"]["bytes"], device)
        print(f"{'':24}{'median us':>12}{'spread':>10}{'host us':>12}{'over read':>11}")
        for name, call in calls.items():
            timing = time_call(call, device, warm_up_runs=3, max_runs=300, seconds=1.5)
            median, spread, host = (timing[key] for key in ("median_us", "spread_us", "host_us"))
            print(f"{name:24}{median:12.2f}{spread:10.2f}{host:12.1f}{median / floor:11.2f}")
        print(f"{'plain read':24}{floor:12.2f}")


if __name__ == "__main__":
    main()
