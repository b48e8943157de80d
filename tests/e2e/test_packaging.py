import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[2]


def test_an_installed_wheel_runs_the_main_job_outside_the_checkout(fusewright, tmp_path):
    # The development settings, and the compiler's usual name, let the build reuse the compiler cache.
    settings = [
        "cmake.build-type=Dev",
        "cmake.define.FUSEWRIGHT_WERROR=ON",
        f"build-dir={ROOT / 'build/wheel'}",
    ]
    build = [
        "wheel",
        "--no-deps",
        "--wheel-dir",
        tmp_path,
        *(f"--config-settings={each}" for each in settings),
        ROOT,
    ]
    subprocess.run([sys.executable, "-m", "pip", *build], check=True, env={"CXX": "c++"} | dict(os.environ))
    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    install = ["--python", venv / "bin/python", "install", "--no-deps", *tmp_path.glob("*.whl")]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": venv}))
    (packages / "borrowed.pth").write_text(str(Path(torch.__file__).parents[1]))

    (tmp_path / "model.py").write_text((ROOT / "examples/int4_linear.py").read_text().replace("4096", "256"))
    fusewright.path = venv / "bin/fusewright"
    del fusewright.environment["FUSEWRIGHT_PYTHON"]
    assert str(venv) in fusewright("doctor").stdout
    assert fusewright.json("generate", "model.py", "--output", "module.py", "--no-benchmark", "--budget", 0)[
        "passed"
    ]
