"""Measures the judge itself: how a reference reads against itself, and how long a verdict takes.

python benchmarks/judge.py [--program build/dev/bin/fusewright]
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

MODEL = """
import torch

class {name}(torch.nn.Module):
    def forward(self, x):
        return torch.tanh(x)
"""
# On an H100 these take from 5 us to 4 ms. The last is 6 GiB.
ELEMENTS = [1 << 20, 1 << 24, 1 << 27, 3 << 29]


def evaluate(program: str, folder: Path, sizes: list[int], *options: str) -> tuple[dict[str, Any], float]:
    (folder / "reference.py").write_text(MODEL.format(name="Model"))
    (folder / "kernel.py").write_text(MODEL.format(name="ModelNew"))
    cases = [{"name": str(size), "inputs": {"x": {"shape": [size >> 12, 1 << 12]}}} for size in sizes]
    (folder / "cases.json").write_text(json.dumps(cases))
    command = [program, "evaluate", "kernelbench", "--impl", str(folder / "kernel.py"), "--json"]
    command += ["--test-cases", str(folder / "cases.json"), *options]
    start = time.perf_counter()
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    if run.returncode != 0:
        raise SystemExit(run.stdout + run.stderr)
    return json.loads(run.stdout), time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/dev/bin/fusewright")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        report, seconds = evaluate(arguments.program, Path(folder), ELEMENTS[:1])
        print(f"{report['device_name']}: a small kernel is judged in {seconds:.1f} s")
        report, seconds = evaluate(
            arguments.program, Path(folder), ELEMENTS, "--benchmark", "--no-torch-compile"
        )
    for case in report["cases"]:
        timed = case["benchmark"]
        speedup = timed["speedup"]["eager"]
        print(
            f"{case['name']:>10} elements: {timed['kernel']['median_us']:9.2f} us against "
            f"{timed['eager']['median_us']:9.2f} us, {speedup['ratio']:.3f} "
            f"({speedup['low']:.3f} to {speedup['high']:.3f}); compared with {case['basis']}"
        )
    print(f"judging and timing these took {seconds:.1f} s")


if __name__ == "__main__":
    main()
