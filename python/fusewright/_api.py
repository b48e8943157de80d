"""Runs the `fusewright` program from Python. PyTorch is imported only when a live model is given."""

from __future__ import annotations

import dataclasses
import importlib.util
import itertools
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import torch

File = str | os.PathLike[str]
Precision = Literal["match", "ieee", "tf32"]
module_numbers = itertools.count()


class FusewrightError(RuntimeError):
    """`status` is the program's exit status: 1 for a wrong module, 2 for bad input, 3 for the environment."""

    def __init__(self, message: str, status: int = 3) -> None:
        super().__init__(message)
        self.status = status


@dataclasses.dataclass(frozen=True)
class Generated:
    path: Path
    report: dict[str, Any]

    def load(self, *args: Any, **kwargs: Any) -> torch.nn.Module:
        """Builds the module's `ModelNew` with these arguments, on the device that it was made for."""
        spec = importlib.util.spec_from_file_location(f"fusewright_module_{next(module_numbers)}", self.path)
        if spec is None or spec.loader is None:
            raise FusewrightError(f"{self.path} is not named like a Python file", 2)
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        model: torch.nn.Module = module.ModelNew(*args, **kwargs)
        return model.to(self.report["hardware"]["device"]).train(any(module.PROGRAM.training.values()))


@dataclasses.dataclass(frozen=True)
class Evaluation:
    passed: bool
    verdict: str
    report: dict[str, Any]


def find_program() -> str:
    folders = [sysconfig.get_path("scripts"), os.environ.get("PATH", "")]
    found = shutil.which(os.environ.get("FUSEWRIGHT_PROGRAM", "fusewright"), path=os.pathsep.join(folders))
    if found is None:
        raise FusewrightError("The fusewright program was not found. Install it, or set FUSEWRIGHT_PROGRAM.")
    return found


def run(command: Sequence[str], options: dict[str, Any], positional: Sequence[Path] = ()) -> dict[str, Any]:
    """An option that is True is a flag. One that is None or False is left out."""
    words = [find_program(), *command, *(str(path.absolute()) for path in positional), "--json"]
    for name, value in options.items():
        if value is not None and value is not False:
            words.append(f"--{name}" if value is True else f"--{name}={value}")
    environment = os.environ | {"FUSEWRIGHT_PYTHON": sys.executable}
    result = subprocess.run(words, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    report = (
        dict(json.loads(result.stdout)) if result.stdout else {"error": {"message": result.stderr.strip()}}
    )
    if "error" in report:
        raise FusewrightError(report["error"]["message"], result.returncode)
    return report


def precision_set_here() -> Precision:
    """The program runs in another process, which this one's settings for TF32 would not reach."""
    import torch

    cudnn: Any = torch.backends.cudnn
    if cudnn.conv.fp32_precision != "tf32":
        return "ieee"
    return "tf32" if torch.backends.cuda.matmul.fp32_precision == "tf32" else "match"


def generate(
    model: File | torch.nn.Module,
    example_inputs: Sequence[Any] | None = None,
    *,
    output: File,
    backend: Literal["auto", "cuda", "triton", "cpu"] | None = None,
    mode: Literal["eval", "train"] | None = None,
    dynamic: str | None = None,
    fallback: bool = False,
    precision: Precision | None = None,
    budget: float | None = None,
    tuning: File | None = None,
    library: bool = True,
    peak_memory: Literal["eager", "least", "any"] = "eager",
    benchmark: bool = True,
    gpu: int | None = None,
    target: str | None = None,
) -> Generated:
    """Does what `fusewright generate` does, for a file, or for a live module with example inputs."""
    if isinstance(model, str | os.PathLike) != (example_inputs is None):
        raise FusewrightError("Give example_inputs with a live module, and none with a file.", 2)
    options: dict[str, Any] = {
        "output": os.fspath(output),
        "backend": backend,
        "mode": mode,
        "dynamic": dynamic,
    }
    options |= {"precision": precision, "tuning": tuning and os.fspath(tuning), "target": target}
    options["peak-memory"] = peak_memory
    flags = {"no-library": not library, "no-benchmark": not benchmark, "fallback": fallback}
    with tempfile.TemporaryDirectory() as folder:
        if not isinstance(model, str | os.PathLike):
            import torch

            from ._host.tracing_faults import mend_tracing

            mend_tracing()
            if precision is None and backend != "cpu" and (chosen := precision_set_here()) != "match":
                options["precision"] = chosen
            with torch.no_grad():
                program = torch.export.export(model, tuple(example_inputs or ()), strict=False)
            torch.export.save(program, model := Path(folder) / "model.pt2")
        report = run(["generate"], {**options, **flags, "budget": budget, "gpu-id": gpu}, [Path(model)])
    if not report["passed"]:
        fault = next(check["fault"] for check in report["accuracy"] if not check["passed"])
        raise FusewrightError(f"The module was wrong, so it was not written: {fault}", 1)
    return Generated(Path(output).absolute(), report)


def evaluate(
    kernel: File,
    reference: File | None = None,
    *,
    format: Literal["kernelbench", "gpumode"] = "kernelbench",
    test_cases: File | None = None,
    benchmark: bool = False,
    profile: bool = False,
    precision: Precision | None = None,
    seed: int | None = None,
    timeout: float | None = None,
    target: str | None = None,
) -> Evaluation:
    """Does what `fusewright evaluate` does. A kernel that fails is a result, not an error."""
    files = {"impl": kernel, "reference": reference, "test-cases": test_cases}
    options: dict[str, Any] = {"benchmark": benchmark, "profile": profile, "seed": seed, "timeout": timeout}
    options |= {"precision": precision, "target": target}
    report = run(
        ["evaluate", format], {name: file and os.fspath(file) for name, file in files.items()} | options
    )
    return Evaluation(report["verdict"] == "passed", report["verdict"], report)
