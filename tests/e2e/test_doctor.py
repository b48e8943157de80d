import subprocess
import sys


def statuses(report):
    return {check["name"]: check for check in report["checks"]}


def test_a_working_machine_is_ready(fusewright):
    report = fusewright.json("doctor")
    assert report["ready"]
    assert statuses(report)["PyTorch"]["status"] == "ok"


def test_a_python_without_pytorch_is_told_how_to_mend_it(fusewright, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    report = fusewright.json(
        "doctor", status=1, environment={"FUSEWRIGHT_PYTHON": str(tmp_path / "bare/bin/python")}
    )
    assert statuses(report)["Python"]["status"] == "ok"
    assert "pip install torch" in statuses(report)["PyTorch"]["detail"]


def test_a_missing_compiler_is_named(fusewright):
    environment = {"CXX": "no-such-compiler", "CUDA_VISIBLE_DEVICES": ""}
    assert "no-such-compiler" in fusewright("doctor", status=1, environment=environment).stdout
