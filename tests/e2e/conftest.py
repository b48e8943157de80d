"""Runs the built program as a user would. FUSEWRIGHT_PROGRAM names another build."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("FUSEWRIGHT_PROGRAM", ROOT / "build/dev/bin/fusewright"))


class Program:
    def __init__(self, folder, cache):
        self.path = PROGRAM
        self.folder = folder
        self.environment = os.environ | {
            "FUSEWRIGHT_PYTHON": sys.executable,
            "XDG_CACHE_HOME": str(cache),
            "XDG_CONFIG_HOME": str(folder / "xdg-config"),
            "XDG_DATA_HOME": str(folder / "xdg-data"),
        }

    def __call__(self, *arguments, status=0, environment=None):
        result = subprocess.run(
            [self.path, *map(str, arguments)],
            cwd=self.folder,
            env=self.environment | (environment or {}),
            capture_output=True,
            text=True,
            timeout=900,
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)


@pytest.fixture(scope="session")
def cache_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="session")
def new_program(cache_folder):
    return lambda folder: Program(folder, cache_folder)


@pytest.fixture
def fusewright(tmp_path, cache_folder):
    return Program(tmp_path, cache_folder)


@pytest.fixture
def refuse_kernels_with(fusewright):
    """Gives the program a C++ compiler that fails on any source with some text."""

    def install(text):
        compiler = fusewright.folder / "faulty-c++"
        compiler.write_text(f"""#!/bin/sh
for file; do
  case "$file" in *.cpp) grep -qF '{text}' "$file" && echo 'internal compiler error' >&2 && exit 1 ;; esac
done
exec c++ "$@"
""")
        compiler.chmod(0o755)
        fusewright.environment["CXX"] = str(compiler)

    return install


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs an NVIDIA GPU")
