#!/usr/bin/env python3
"""Generates each of the web app's use cases, runs the tests in its zip, and prints a table of speed-ups.

With a GPU it takes the sizes that the app offers there, and otherwise the small ones. It needs no browser.
It exits with status 1 unless every use case passes.
"""

import argparse
import importlib.util
import json
import subprocess
import sys
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import torch

ROOT = Path(__file__).resolve().parent.parent


def bundle_verdict(bundle: Path) -> str:
    if importlib.util.find_spec("pytest") is None:
        return "not run: no pytest"
    with zipfile.ZipFile(bundle) as archive:
        archive.extractall(bundle.parent)
    tests = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"], cwd=bundle.with_suffix(""), capture_output=True, text=True
    )
    if tests.returncode != 0:
        print(tests.stdout[-3000:], file=sys.stderr)
    return "passed" if tests.returncode == 0 else "FAILED"


def row_for(definition: dict[str, Any], folder: Path, options: argparse.Namespace) -> list[str]:
    """The verdicts of the judge and the zip's tests, the speed-ups, and what stayed a PyTorch call."""
    file = folder / f"{definition['name']}.json"
    file.write_text(json.dumps(definition))
    bundle = file.with_suffix(".zip")
    command = [
        options.program,
        "generate",
        file,
        "--output",
        file.with_suffix(".kernel.py"),
        "--bundle",
        bundle,
    ]
    command += ["--backend", options.backend, "--budget", options.budget, "--json"]
    report = json.loads(subprocess.run(command, capture_output=True, text=True).stdout)
    file.with_suffix(".report.json").write_text(json.dumps(report))
    if not report.get("passed"):
        print((report.get("error") or report["evaluation"] or {}).get("message"), file=sys.stderr)
        return ["FAILED", "", "", "", ""]
    speedups = [(report["speedup"] or {}).get(baseline) for baseline in ("eager", "compile")]
    steps = [step for scenario in report["scenarios"] for step in scenario["generated"]["steps"]]
    return [
        "passed",
        bundle_verdict(bundle) if options.bundle_tests else "not run",
        *(f"{speedup:.2f}x" if speedup else "not measured" for speedup in speedups),
        ", ".join(sorted({step["name"] for step in steps if step["kind"] == "pytorch_call"})) or "none",
    ]


def chosen_definitions(has_gpu: bool, options: argparse.Namespace) -> dict[str, dict[str, Any]]:
    """By their titles."""
    chosen = {}
    for case in json.loads((ROOT / "web/use_cases.json").read_text())["use_cases"]:
        definition = case["definition"] | ({} if has_gpu else case["without_gpu"])
        if options.quick:
            scenarios = definition["scenarios"]
            definition["scenarios"] = {"sizes": scenarios["sizes"][-1:], "dtypes": scenarios["dtypes"][:1]}
        if not options.names or definition["name"] in options.names:
            chosen[case["title"]] = definition
    return chosen


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the fusewright executable")
    parser.add_argument("names", nargs="*", help="only these, such as rms_norm")
    parser.add_argument("--backend", default="triton", choices=["triton", "cuda", "cpu"])
    parser.add_argument("--budget", default="8", help="seconds of tuning for each scenario")
    parser.add_argument("--quick", action="store_true", help="only the last shape, in the first dtype")
    parser.add_argument("--bundle-tests", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--jobs", type=int, default=1, help="use cases at once, which then share the device")
    parser.add_argument("--keep", type=Path, help="a folder for the kernels, zips and reports")
    options = parser.parse_args()
    has_gpu = torch.cuda.is_available() and options.backend != "cpu"
    device = torch.cuda.get_device_name() if has_gpu else "the CPU"
    print(f"{options.backend} on {device}, PyTorch {torch.__version__}\n")
    print(
        "| Use case | Judge | Its own tests | Over eager | Over torch.compile | PyTorch calls |\n"
        + "|---" * 6
        + "|"
    )
    definitions = chosen_definitions(has_gpu, options)
    failed = False
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(options.jobs) as threads:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        rows = {threads.submit(row_for, each, folder, options): title for title, each in definitions.items()}
        for row in as_completed(rows):
            failed |= "FAILED" in row.result()
            print("|", " | ".join([rows[row], *row.result()]), "|", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
