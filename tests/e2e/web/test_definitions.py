"""The definition file, on the command line and through the router's check."""

import copy
import json
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
USE_CASES = json.loads((ROOT / "web/use_cases.json").read_text())["use_cases"]
SCALE = {
    "definition_version": 1,
    "name": "scale",
    "reference": "x * weight",
    "inputs": [{"name": "x", "shape": ["rows", "2*half"]}, {"name": "weight", "shape": ["half * 2"]}],
    "scenarios": {
        "sizes": [{"rows": 3.0, "half": 4}, {"rows": "5", "half": 8}],
        "dtypes": ["float32", "float16"],
    },
}
# A path into SCALE, the value put there, and the field and words of the one fault that it makes.
FAULTS = [
    ("definition_version", 2, "definition_version", "upgrade"),
    ("definition_version", None, "definition_version", "is needed"),
    ("name", "my scale", "name", "Python name"),
    ("name", "torch", "name", "generated code uses"),
    ("nmae", "x", "nmae", "not a field"),
    ("reference", " ", "reference", "is needed"),
    ("reference", "import torch\ntorch.relu(x)", "reference", "one expression"),
    ("reference", "x" * 300_000, "reference", "at most"),
    ("backend", "metal", "backend", "triton, cuda or cpu"),
    ("max_iterations", 0, "max_iterations", "from 1 to 100"),
    ("inputs", [], "inputs", "at least one"),
    ("inputs", {"x": [1]}, "inputs", "must be a list"),
    ("inputs.1.name", "x", "inputs[1].name", "twice"),
    ("inputs.0.shape", ["rows", "width"], "inputs[0].shape", "width"),
    ("inputs.0.shape", ["rows/2"], "inputs[0].shape", "divide"),
    ("inputs.0.shape", ["rows/0"], "inputs[0].shape", "not a size"),
    ("inputs.0.shape", [1 << 30, 1 << 30], "inputs[0].shape", "elements"),
    ("inputs.0.shape", "rows", "inputs[0].shape", "must be a list"),
    ("inputs.0.dtype", "float7", "inputs[0].dtype", "not a dtype"),
    ("inputs.0.low", 1, "inputs[0].high", "needed with low"),
    ("inputs.0", {"name": "x", "shape": [], "dtype": "uint8", "high": 300}, "inputs[0].high", "uint8"),
    ("outputs", [{"name": "y", "shape": [-1]}], "outputs[0].shape", "not a size"),
    ("scenarios.dtypes", [], "scenarios.dtypes", "at least one"),
    ("scenarios.sizes.1.rows", "many", "scenarios.sizes[1].rows", "whole number"),
    ("scenarios.sizes.1", {"rows": 3, "half": 4}, "scenarios.sizes[1]", "same inputs twice"),
    ("scenarios.sizes", [{"rows": n + 1, "half": 1} for n in range(17)], "scenarios.sizes", "the most is 32"),
]


def changed(path, value):
    holder = definition = copy.deepcopy(SCALE)
    *steps, last = (int(step) if step.isdigit() else step for step in path.split("."))
    for step in steps:
        holder = holder[step]
    holder[last] = value
    return definition


@pytest.fixture
def check(serve):
    router = serve("--no-worker")
    return lambda definition: router.call("POST", "definitions/check", definition)[1]


def test_scenarios_are_the_shapes_by_the_dtypes(check):
    cases = json.loads(check(SCALE)["files"]["test_cases.json"])["test_cases"]
    assert [
        (case["name"], case["inputs"]["x"]["shape"], case["inputs"]["weight"]["dtype"]) for case in cases
    ] == [
        ("rows=3, half=4, float32", [3, 8], "float32"),
        ("rows=3, half=4, float16", [3, 8], "float16"),
        ("rows=5, half=8, float32", [5, 16], "float32"),
        ("rows=5, half=8, float16", [5, 16], "float16"),
    ]


def test_each_fault_names_its_field(check):
    for path, value, field, words in FAULTS:
        [fault] = check(changed(path, value))["faults"]
        assert fault["field"] == field and words in fault["message"], (path, fault)


def test_every_use_case_is_a_good_definition(check):
    assert len(USE_CASES) >= 12
    for case in USE_CASES:
        for definition in (case["definition"], case["definition"] | case["without_gpu"]):
            answer = check(definition)
            assert answer["faults"] == [], case["title"]
            compile(answer["files"]["reference.py"], "reference.py", "exec")


def test_a_description_stays_text_in_the_reference(check):
    description = "\"\"\"\nraise SystemExit ''' \\ @SCENARIOS@ é"
    module = {}
    exec(check(SCALE | {"description": description})["files"]["reference.py"], module)
    assert description in module["__doc__"]
    x, weight = module["get_inputs"]("rows=5, half=8, float16")
    assert module["Model"]()(x, weight).equal(x * weight)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_generate_reads_a_file_as_it_is_saved_and_lists_every_fault(fusewright, encoding):
    text = "// Mine\n" + json.dumps(changed("name", "1st") | {"backend": "metal"}, indent=2)
    (fusewright.folder / "scale.json").write_text(text, encoding=encoding, newline="\r\n")
    said = fusewright("generate", "scale.json", "--output", "kernel.py", status=2).stderr
    assert "scale.json: name: must be a Python name" in said and "scale.json: backend: must be" in said


def test_options_that_do_not_fit_are_refused_before_any_work(fusewright):
    (fusewright.folder / "scale.json").write_text(json.dumps(SCALE))
    assert "would overwrite" in fusewright("generate", "scale.json", "-o", "scale.json", status=2).stderr
    assert "--mode" in fusewright("generate", "scale.json", "-o", "k.py", "--mode", "train", status=2).stderr
    assert (
        "--bundle" in fusewright("generate", "model.py", "-o", "k.py", "--bundle", "k.zip", status=2).stderr
    )


def test_the_command_reference_is_current(fusewright):
    current = fusewright("manual").stdout
    assert (ROOT / "docs/commands.md").read_text() == current, "run `fusewright manual > docs/commands.md`"
    assert "## evaluate definition" in current and "--bundle FILE.zip" in current
