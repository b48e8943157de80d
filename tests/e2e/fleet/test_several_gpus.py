"""A machine with two GPUs, as a mock of the driver describes it. No kernel runs."""

import re
import subprocess
from pathlib import Path

import pytest
from fleet_services import eventually

DRIVER = r"""
#include <cstdio>
extern "C" {
int cuDeviceGetCount(int* count) { *count = 2; return 0; }
int cuDeviceGet(int* device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceGetName(char* name, int size, int device) {
  return std::snprintf(name, size, "NVIDIA %s", device == 0 ? "A100-SXM4-80GB" : "H100 PCIe") < 0;
}
int cuDeviceGetAttribute(int* value, int which, int device) {
  *value = which == 75 ? 8 + device : 0;  // The major compute capability.
  return 0;
}
}
"""


@pytest.fixture(scope="session")
def mock_driver(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    bound = re.findall(r'"(cu[A-Z]\w+)"', (Path(__file__).parents[3] / "src/driver/cuda.cpp").read_text())
    others = "".join(
        f'extern "C" int {name}() {{ return 0; }}\n' for name in bound if f"{name}(" not in DRIVER
    )
    compiler = ["g++", "-shared", "-fPIC", "-xc++", "-", "-o", folder / "libcuda.so.1"]
    subprocess.run(compiler, input=DRIVER + others, text=True, check=True)
    return {"LD_LIBRARY_PATH": str(folder), "CUDA_VISIBLE_DEVICES": "4,6"}


@pytest.mark.parametrize("target", ["router", "local"])
def test_each_gpu_runs_one_job_and_a_job_sees_one_gpu(fleet, fusewright, mock_driver, target):
    if target == "router":
        fleet.worker(fleet.default_router("--no-worker"), environment=mock_driver)
    else:
        fusewright.environment |= mock_driver
    eventually(lambda: len(fusewright.json("workers")["workers"]) == 2)
    assert [worker["arch_spec"] for worker in fusewright.json("workers")["workers"]] == ["sm_80", "sm_90"]

    fusewright("workspaces", "create", "--name", "hopper", "--gpu", "h100")
    assert fusewright("workspaces", "exec", "hopper", "echo $CUDA_VISIBLE_DEVICES").stdout == "6\n"

    folder = Path(fusewright.json("workspaces", "create", "--name", "any")["folder"])
    hold = "echo $CUDA_VISIBLE_DEVICES; until [ -e go ]; do sleep 0.05; done"
    first, second = (fleet.client("workspaces", "exec", "any", hold) for _ in range(2))
    assert {first.stdout.readline(), second.stdout.readline()} == {"4\n", "6\n"}
    third = fleet.client("workspaces", "exec", "any", "test -e go")
    eventually(lambda: fusewright.json("jobs", "list", "--state", "queued")["jobs"])
    (folder / "go").touch()
    assert [client.wait() for client in (first, second, third)] == [0, 0, 0]
