"""Runs ONNX's own backend node tests through `fusewright compile`, and says what passed or was refused.

    python benchmarks/onnx_nodes.py [--only REGEX] [--every N]

It takes the tests on numeric tensors without control flow, and exits with status 1 if any gave a wrong result
or a crash. Two kinds of miss are counted apart: rounding, and a result that ONNX Runtime gives too.
Tests of one opset are joined into one model, since most of a small build is fixed cost.
"""

import argparse
import collections
import contextlib
import io
import json
import os
import re
import subprocess
import sys
import tarfile
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.compose
import onnxruntime
from onnx.backend.test.case.node import collect_testcases

PROGRAM = os.environ.get("FUSEWRIGHT_PROGRAM", str(Path(__file__).parents[1] / "build/dev/bin/fusewright"))
TESTS_PER_MODEL = 48
PASSED, REFUSED, WRONG = "passed", "refused", "wrong"
ROUNDED = "within two units in the last place of the largest value"
DISPUTED = "differs as ONNX Runtime does"

Outcomes = dict[str, tuple[str, str]]


def is_in_scope(case: Any) -> bool:
    graph = case.model.graph
    types = [value.type for value in (*graph.input, *graph.output)]
    return all(each.tensor_type.elem_type not in (0, onnx.TensorProto.STRING) for each in types) and not any(
        attribute.HasField("g") for node in graph.node for attribute in node.attribute
    )


def cases_in_scope() -> list[Any]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [case for case in collect_testcases(None) if is_in_scope(case)]  # type: ignore[arg-type]


def as_numpy(value: Any) -> Any:
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def as_stored(array: Any) -> Any:
    """An integer of under 8 bits is a byte, and another type that NumPy lacks is a record named after it."""
    if re.fullmatch("u?int[24]", array.dtype.name):
        return array.astype(array.dtype.name[:-1] + "8")
    is_own = array.dtype.type.__module__ == "numpy"
    return array if is_own else array.view([(array.dtype.name, f"<u{array.dtype.itemsize}")])


def difference(got: Any, wanted: Any, case: Any, last_places: int) -> str:
    if got.dtype != as_stored(wanted).dtype or got.shape != wanted.shape:
        return f"gave {got.dtype}{list(got.shape)}, not {wanted.dtype}{list(wanted.shape)}"
    got = got.view(wanted.dtype) if got.dtype.names else got
    if got.dtype.kind in "biu":
        return "" if np.array_equal(got, wanted) else f"gave {got.ravel()[:8]}, not {wanted.ravel()[:8]}"
    unit = {"float16": 2**-10, "bfloat16": 2**-7, "float32": 2**-23}.get(wanted.dtype.name, 0)
    relative = (
        max(case.rtol, 2**-6) if wanted.dtype.name == "bfloat16" else case.rtol
    )  # As ONNX's runner has it.
    got, wanted = got.astype(np.float64), wanted.astype(np.float64)
    rounding = last_places * unit * np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    close = np.isclose(got, wanted, rtol=relative, atol=case.atol + rounding, equal_nan=True)
    return "" if close.all() else f"gave {got[~close][:4]}, not {wanted[~close][:4]}"


def outcome_of(case: Any, results: list[Any]) -> tuple[str, str]:
    def faults(expected: list[Any], last_places: int = 0) -> str:
        pairs = zip(results, map(as_numpy, expected), strict=True)
        return "; ".join(filter(None, (difference(got, wanted, case, last_places) for got, wanted in pairs)))

    inputs, expected = case.data_sets[0]
    if not (fault := faults(expected)):
        return PASSED, ""
    if not faults(expected, last_places=2):
        return ROUNDED, fault
    with contextlib.suppress(Exception):
        feed = {
            port.name: as_numpy(value) for port, value in zip(case.model.graph.input, inputs, strict=True)
        }
        if not faults(onnxruntime.InferenceSession(case.model.SerializeToString()).run(None, feed)):
            return DISPUTED, fault
    return WRONG, fault


def joined_model(cases: list[Any], folder: Path) -> None:
    graph, inputs = onnx.GraphProto(), {}
    for case in cases:
        own = onnx.compose.add_prefix_graph(case.model.graph, f"{case.name}/")
        graph.MergeFrom(own)
        inputs |= {
            port.name: as_stored(as_numpy(value))
            for port, value in zip(own.input, case.data_sets[0][0], strict=True)
        }
    onnx.save(onnx.helper.make_model(graph, opset_imports=cases[0].model.opset_import), folder / "model.onnx")
    np.savez(folder / "inputs.npz", **inputs)


def run_together(cases: list[Any], folder: Path) -> Outcomes:
    if not cases:
        return {}
    joined_model(cases, folder)
    options = "--onnx model.onnx --npz inputs.npz --precision fp32 -o engine.tgz"
    options += " --arch-spec cpu --budget 0 --no-benchmark"
    result = subprocess.run(
        [PROGRAM, "compile", *options.split(), "--json"], cwd=folder, capture_output=True, text=True
    )
    if result.returncode == 0:
        with tarfile.open(folder / "engine.tgz") as archive:
            captured = archive.extractfile("share/fusewright/captured/outputs.npz")
            assert captured is not None
            outputs = np.load(io.BytesIO(captured.read()))
        ports = {
            case.name: [outputs[f"{case.name}/{port.name}"] for port in case.model.graph.output]
            for case in cases
        }
        return {case.name: outcome_of(case, ports[case.name]) for case in cases}

    message = (
        json.loads(result.stdout)["error"]["message"] if result.stdout else f"status {result.returncode}"
    )
    is_refusal = result.returncode == 2 and "on its sample" not in message
    named = {
        name: (REFUSED, line.strip())
        for line in message.splitlines()
        if is_refusal
        for name in re.findall(r"'(test_[\w.-]+)/", line)[:1]
    }
    if named:
        return named | run_together([case for case in cases if case.name not in named], folder)
    if len(cases) == 1:
        return {cases[0].name: (WRONG, message)}
    return run_together(cases[: len(cases) // 2], folder) | run_together(cases[len(cases) // 2 :], folder)


def run_cases(cases: list[Any]) -> Outcomes:
    by_opset = collections.defaultdict(list)
    for case in cases:
        by_opset[str(case.model.opset_import)].append(case)
    outcomes: Outcomes = {}
    with tempfile.TemporaryDirectory() as folder:
        for group in by_opset.values():
            for first in range(0, len(group), TESTS_PER_MODEL):
                outcomes |= run_together(group[first : first + TESTS_PER_MODEL], Path(folder))
    return outcomes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="Run the tests whose names match")
    parser.add_argument("--every", type=int, default=1, help="Run every Nth test")
    arguments = parser.parse_args()
    outcomes = run_cases(
        [case for case in cases_in_scope() if re.search(arguments.only, case.name)][:: arguments.every]
    )
    for name, (outcome, cause) in sorted(outcomes.items(), key=lambda entry: entry[1][0]):
        if outcome != PASSED:
            print(f"{outcome} {name}: {cause}")
    counts = collections.Counter(outcome for outcome, _ in outcomes.values())
    print(f"ONNX {onnx.__version__}, {len(outcomes)} tests:")
    for outcome in (PASSED, REFUSED, ROUNDED, DISPUTED, WRONG):
        print(f"  {outcome}: {counts[outcome]} ({counts[outcome] / len(outcomes):.1%})")
    return 1 if counts[WRONG] else 0


if __name__ == "__main__":
    sys.exit(main())
