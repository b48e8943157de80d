"""Commands that know nothing of targets, run on them."""

import json
import subprocess
import sys

import pytest

ROOFLINE = ("roofline", "--gpu", "H100", "--bytes", 1e9, "--flops", 1e11, "--time-ms", 1)
PROBLEM = """
import torch
from sizes import N

class Model(torch.nn.Module):
    def forward(self, x):
        return x * 2

def get_inputs():
    return [torch.randn(N, N)]
"""


@pytest.mark.parametrize("place", ["deep/it's $(a) plot.svg", "{here}/plot.svg", "../{name}/up.svg"])
def test_report_and_outputs_are_those_of_a_local_run(fusewright, remote, tmp_path, place):
    path = place.format(here=tmp_path, name=tmp_path.name)
    here = fusewright.json(*ROOFLINE, "--plot", path, "--target", "local")
    drawn = (tmp_path / path).read_text()
    (tmp_path / path).write_text("stale")
    there = fusewright(*ROOFLINE, "--plot", path, "--json")
    assert there.stderr.count("Running on") == 1
    assert json.loads(there.stdout) == here
    assert (tmp_path / path).read_text() == drawn


def test_an_error_keeps_its_message_and_status(fusewright, remote):
    wrong = ("roofline", "--gpu", "Z9000", "--bytes", 1, "--flops", 1)
    assert fusewright.json(*wrong, status=2) == fusewright.json(*wrong, "--target", "local", status=2)
    job = fusewright(*wrong, "--detach").stdout.strip()
    assert "Z9000" in fusewright("jobs", "get", job, "--wait", status=1).stdout


def test_a_detached_jobs_outputs_are_fetched_later(fusewright, remote, tmp_path):
    job = fusewright.json(*ROOFLINE, "--plot", "out/plot.svg", "--detach")["job"]
    assert not (tmp_path / "out/plot.svg").exists()
    fusewright("targets", "default", "local")
    assert fusewright.json("jobs", "get", job, "--wait")["written"] == [str(tmp_path / "out/plot.svg")]
    fusewright("jobs", "get", job, "--output", "copy")
    assert (tmp_path / "copy/out/plot.svg").read_text() == (tmp_path / "out/plot.svg").read_text()


def test_a_script_travels_with_its_imports_and_what_is_included(fusewright, remote, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/weights").write_text(f"weights for {tmp_path}")
    (tmp_path / "private").write_text("")
    (tmp_path / "helper.py").write_text("WEIGHTS = open('data/weights').read()")
    (tmp_path / "bench.py").write_text("import os, helper\nprint(helper.WEIGHTS, os.path.exists('private'))")
    command = (
        "profile",
        "run",
        "--json",
        "--profiler",
        "timing",
        "--include",
        "data",
        "--",
        "python",
        "bench.py",
    )
    first, second = fusewright(*command), fusewright(*command)
    assert json.loads(first.stdout)["command"]["output"] == f"weights for {tmp_path} False"
    assert "Uploading" in first.stderr and "Uploading" not in second.stderr


def test_evaluate_takes_the_reference_beside_the_kernel(fleet, fusewright, tmp_path):
    fleet.default_router()
    (tmp_path / "sizes.py").write_text("N = 8")
    (tmp_path / "reference.py").write_text(PROBLEM)
    (tmp_path / "kernel.py").write_text(
        "import torch\nclass ModelNew(torch.nn.Module):\n    def forward(self, x):\n        return x + 1\n"
    )
    assert fusewright.json("evaluate", "kernelbench", "--impl", "kernel.py", status=1)["verdict"] == "wrong"


def test_a_suite_is_spread_over_the_workers(fleet, fusewright, tmp_path):
    fleet.worker(fleet.default_router(), "--name", "second")
    for folder in ("level1", "solutions", "out/results/level1"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "level1/sizes.py").write_text("N = 8")
    for name in ("1_a", "2_b"):
        (tmp_path / f"level1/{name}.py").write_text(PROBLEM)
    (tmp_path / "out/results/level1/3_from_another_run.json").write_text('{"format_version": 99}')

    report = fusewright.json("suite", "level1", "--solutions", "solutions", "--output", "out", status=1)
    assert [problem["verdict"] for problem in report["problems"]] == ["missing", "missing"]
    assert report["judged_now"] == 2
    assert json.loads((tmp_path / "out/suite.json").read_text()) == report
    assert (tmp_path / "out/results/level1/2_b.json").exists()
    assert len({job["worker"]["name"] for job in fusewright.json("jobs", "list")["jobs"]}) == 2


@pytest.mark.parametrize("remote", ["ssh"], indirect=True)
def test_a_module_generated_elsewhere_finds_its_checkpoint_here(fusewright, remote, tmp_path):
    (tmp_path / "scale.txt").write_text("3")
    (tmp_path / "sizes.py").write_text("N = 8")
    scaled = PROBLEM.replace("x * 2", "x * SCALE")
    (tmp_path / "model.py").write_text(
        f"from pathlib import Path\nSCALE = int((Path(__file__).parent / 'scale.txt').read_text())\n{scaled}"
    )
    module, report = tmp_path / "build/module.py", tmp_path / "build/report.json"
    there = ("--include", "scale.txt", "--backend", "cpu", "--budget", 0, "--no-benchmark")
    fusewright("generate", "model.py", "--output", module, "--report", report, *there)
    assert json.loads(report.read_text())["module"] == str(module)
    use = "import module, torch; print(module.ModelNew()(torch.ones(8, 8)).sum().item())"
    assert subprocess.check_output([sys.executable, "-c", use], cwd=module.parent, text=True) == "192.0\n"
