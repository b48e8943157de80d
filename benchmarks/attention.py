#!/usr/bin/env python3
"""Generates a module for each attention, with no library calls, and times it beside its peers on the GPU.

    benchmarks/attention.py plain causal capped --heads 64 128 --lengths 1024 2048 4096 8192

Every case has 16384 tokens and 2048 features in all. The peers are each back end of
scaled_dot_product_attention, or for a score function that it cannot take, eager and torch.compile.
"""

import argparse
import functools
import itertools
import json
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

TOKENS, FEATURES = 16384, 2048
FUSED_BY_PYTORCH = {
    "plain": "scaled_dot_product_attention(q, k, v)",
    "causal": "scaled_dot_product_attention(q, k, v, is_causal=True)",
    "decoding": "scaled_dot_product_attention(q, k, v, enable_gqa=True)",
}
FORMULAS = FUSED_BY_PYTORCH | {
    "capped": "(30 * (q @ k.mT * (q.shape[-1] ** -0.5 / 30)).tanh()).softmax(-1) @ v"
}
BACK_ENDS = (SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION)
MODEL = """import torch
from torch.nn.functional import scaled_dot_product_attention

class Model(torch.nn.Module):
    def forward(self, q, k, v):
        return {formula}

def get_inputs():
    return [torch.randn(shape, dtype=torch.{dtype}) for shape in {shapes}]
"""


def shapes_of(kind: str, head: int, length: int) -> list[tuple[int, ...]]:
    batch, heads = TOKENS // length, FEATURES // head
    if kind == "decoding":
        return [(batch, heads, 1, head), *2 * [(batch, heads // 4, length, head)]]
    # The peers of a capped attention store its scores, so it is smaller.
    return 3 * [(batch, heads // 8 if kind == "capped" else heads, length, head)]


def generate(options: argparse.Namespace, root: Path, case: tuple[str, int, int]) -> tuple[Path, Any]:
    folder = root / "-".join(map(str, case))
    folder.mkdir()
    model = MODEL.format(formula=FORMULAS[case[0]], dtype=options.dtype, shapes=shapes_of(*case))
    (folder / "model.py").write_text(model)
    command = [
        options.program,
        "generate",
        "model.py",
        "--output",
        "module.py",
        "--no-library",
        "--no-benchmark",
        "--json",
    ]
    environment = os.environ | {"XDG_CACHE_HOME": str(root), "FUSEWRIGHT_PYTHON": sys.executable}
    result = subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, check=True)
    return folder, json.loads(result.stdout)


def with_back_end(back_end: SDPBackend, model: torch.nn.Module, *inputs: torch.Tensor) -> object:
    with sdpa_kernel(back_end):
        return model(*inputs)


def can_run(call: Callable[[], object]) -> bool:
    """Not every back end takes every type and shape."""
    try:
        call()
    except RuntimeError:
        return False
    return True


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("kinds", nargs="+", choices=FORMULAS)
    parser.add_argument("--heads", nargs="+", type=int, default=[64, 128], help="features of a head")
    parser.add_argument("--lengths", nargs="+", type=int, default=[1024, 2048, 4096, 8192])
    parser.add_argument("--dtype", default="bfloat16", choices=["bfloat16", "float16", "float32"])
    parser.add_argument(
        "--jobs", type=int, default=1, help="modules to generate at once, which blurs their tuning"
    )
    parser.add_argument(
        "--program", type=Path, default=Path(__file__).parents[1] / "build/dev/bin/fusewright"
    )
    options = parser.parse_args()
    options.program = options.program.resolve()
    torch.set_grad_enabled(False)
    warnings.simplefilter("ignore")
    cases = list(itertools.product(options.kinds, options.heads, options.lengths))
    with tempfile.TemporaryDirectory() as root:
        with ThreadPoolExecutor(options.jobs) as pool:
            generated = list(pool.map(functools.partial(generate, options, Path(root)), cases))
        # The program has unpacked its timer into the cache.
        sys.path.insert(0, str(next(Path(root).glob("fusewright/python/*"))))
        from fusewright._host.instruments import time_call
        from fusewright._host.model_files import ModelFile, import_file

        device = torch.device("cuda:0")
        print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, median microseconds")
        for (kind, head, length), (folder, report) in zip(cases, generated, strict=True):
            file = ModelFile(folder / "model.py")
            model, inputs = file.build(device, "eval"), file.inputs(device)
            runners: dict[str, Callable[..., object]] = {
                "ours": file.build(device, "eval", import_file(folder / "module.py", folder.name).ModelNew)
            }
            if kind in FUSED_BY_PYTORCH:
                runners |= {
                    each.name.split("_")[0].lower(): functools.partial(with_back_end, each, model)
                    for each in BACK_ENDS
                }
            else:
                torch.compiler.reset()
                runners |= {"eager": model, "torch.compile": torch.compile(model, dynamic=False)}
            times = {}
            for name, run in runners.items():
                call = functools.partial(run, *inputs)
                if name == "ours" or can_run(call):
                    times[name] = time_call(call, device, warm_up_runs=3, max_runs=30, seconds=0.1)[
                        "median_us"
                    ]
            speed = min(time for name, time in times.items() if name != "ours") / times["ours"]
            listed = ", ".join(f"{name} {time:.1f}" for name, time in times.items())
            print(f"{kind} head={head} length={length}: {speed:.2f} of the fastest peer; {listed}")
            print(*(f"  {step['schedule']}" for step in report["steps"]), sep="\n")


if __name__ == "__main__":
    main()
