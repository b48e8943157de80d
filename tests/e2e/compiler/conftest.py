import importlib.util
import json
import sys
from pathlib import Path

import pytest
import torch

MODELS = Path(__file__).parent / "models"
BACKENDS = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def import_path(path):
    name = f"under_test_{len(sys.modules)}"
    spec = importlib.util.spec_from_file_location(name, path)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class Generated:
    """A module that `generate` wrote, beside the model file that it came from."""

    def __init__(self, program, model, *options, backend="cpu"):
        self.path = program.folder / "out" / "module.py"
        report = self.path.with_name("report.json")
        timing = [] if "--benchmark" in options else ["--no-benchmark"]
        budget = [] if "--budget" in options else ["--budget", 0]
        arguments = [
            "--output",
            self.path,
            "--report",
            report,
            "--backend",
            backend,
            *timing,
            *budget,
            *options,
        ]
        self.summary = program("generate", model, *arguments).stdout
        self.report, self.model_path, self.device = json.loads(report.read_text()), model, backend
        self.module = import_path(self.path)

    def pair(self):
        """The model and its stand-in, built from one seed, and some inputs."""
        source = import_path(self.model_path)
        built = []
        for model_class in (source.Model, self.module.ModelNew):
            torch.manual_seed(5)
            built.append(model_class(*getattr(source, "get_init_inputs", list)()).to(self.device).eval())
        with torch.device(self.device):
            return *built, source.get_inputs()


@pytest.fixture(params=BACKENDS, scope="module")
def backend(request):
    return request.param


@pytest.fixture(scope="module")
def generate_once(new_program, tmp_path_factory):
    """For a module that several tests share."""
    return lambda *arguments, **options: Generated(
        new_program(tmp_path_factory.mktemp("generated")), *arguments, **options
    )


@pytest.fixture
def generate(fusewright):
    return lambda *arguments, **options: Generated(fusewright, *arguments, **options)


@pytest.fixture
def models():
    return MODELS


@pytest.fixture
def load():
    return import_path


@pytest.fixture(autouse=True)
def in_isolation(monkeypatch, cache_folder):
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache_folder))
    with torch.no_grad():
        yield
