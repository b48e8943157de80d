"""Generates a module for each of many small models, and times it beside its peers on the GPU."""

import argparse
import functools
import json
import os
import subprocess
import sys
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import torch

Runners = dict[str, Callable[..., object]]

# All the cases are tuned in one run, so that none is measured beside another.
TOGETHER = """import runpy
import torch

CASES = [runpy.run_path(path) for path in {paths}]

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.cases = torch.nn.ModuleList(case["Model"]() for case in CASES)

    def forward(self, inputs):
        return [case(*own) for case, own in zip(self.cases, inputs)]

def get_inputs():
    return [[case["get_inputs"]() for case in CASES]]
"""


class Case(NamedTuple):
    kind: str
    name: str
    source: str
    peers: Callable[[torch.nn.Module], Runners]


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--budget", type=float, default=5, help="seconds of tuning for each case")
    parser.add_argument("--jobs", type=int, default=4, help="modules to check at once")
    parser.add_argument(
        "--program", type=Path, default=Path(__file__).parents[1] / "build/dev/bin/fusewright"
    )
    return parser


def compiled(model: torch.nn.Module, mode: str = "default") -> Callable[..., object]:
    torch.compiler.reset()
    return torch.compile(model, dynamic=False, mode=mode)


def generate(program: Path, budget: float, model: Path) -> Any:
    command = [program.resolve(), "generate", model, "--output", f"new_{model.name}", "--budget", str(budget)]
    options = ["--tuning", "tuning.json", "--no-library", "--peak-memory", "any", "--no-benchmark", "--json"]
    environment = os.environ | {"XDG_CACHE_HOME": str(model.parent), "FUSEWRIGHT_PYTHON": sys.executable}
    result = subprocess.run([*command, *options], cwd=model.parent, env=environment, stdout=subprocess.PIPE)
    return json.loads(result.stdout) if result.stdout else {"passed": False}


def can_run(call: Callable[[], object]) -> bool:
    """Not every peer takes every type and shape."""
    try:
        call()
    except RuntimeError:
        return False
    return True


def times_of(case: Case, path: Path) -> dict[str, float]:
    from fusewright._host.instruments import time_call
    from fusewright._host.model_files import ModelFile, import_file

    device, file = torch.device("cuda:0"), ModelFile(path)
    model, inputs = file.build(device, "eval"), file.inputs(device)
    ours = file.build(
        device, "eval", import_file(path.with_name(f"new_{path.name}"), f"new_{path.stem}").ModelNew
    )
    calls = {
        name: functools.partial(run, *inputs) for name, run in ({"ours": ours} | case.peers(model)).items()
    }
    calls = {name: call for name, call in calls.items() if name == "ours" or can_run(call)}
    return {
        name: time_call(call, device, warm_up_runs=3, max_runs=30, seconds=0.1)["median_us"]
        for name, call in calls.items()
    }


def race(options: argparse.Namespace, cases: list[Case]) -> None:
    torch.set_grad_enabled(False)
    warnings.simplefilter("ignore")
    speeds = defaultdict(list)
    with tempfile.TemporaryDirectory() as name:
        paths = [Path(name, f"case{number}.py") for number in range(len(cases))]
        for path, case in zip(paths, cases, strict=True):
            path.write_text(case.source)
        if options.budget > 0:
            (together := Path(name, "together.py")).write_text(TOGETHER.format(paths=list(map(str, paths))))
            generate(options.program, options.budget * len(cases), together)
        with ThreadPoolExecutor(options.jobs) as pool:
            reports = list(pool.map(functools.partial(generate, options.program, 0), paths))
        sys.path.insert(0, str(next(Path(name).glob("fusewright/python/*"))))  # The program's own timer.
        print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, median microseconds")
        for case, path, report in zip(cases, paths, reports, strict=True):
            if not report.get("passed"):
                print(f"{case.kind} {case.name}: no right module was generated")
                continue
            times = times_of(case, path)
            speeds[case.kind].append(
                min(time for who, time in times.items() if who != "ours") / times["ours"]
            )
            listed = ", ".join(f"{who} {time:.1f}" for who, time in times.items())
            print(f"{case.kind} {case.name}: {speeds[case.kind][-1]:.2f} of the fastest peer; {listed}")
            print(*(f"  {step['schedule']}" for step in report["steps"]), sep="\n")
    for kind, own in speeds.items():
        print(f"{kind}: geometric mean {geometric_mean(own):.2f} of {len(own)}, least {min(own):.2f}")
