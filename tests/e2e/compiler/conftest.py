import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.utils._pytree import tree_leaves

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
def run_on_host(fusewright):
    """Runs a model's emitted CUDA on the host, once for each word that a schedule should have.

    It gives the schedules that were taken, and each word's outputs.
    """

    def run(model, inputs, words, dynamic_shapes=None, sizes=(), library="no-library"):
        table = torch.export.default_decompositions()
        if not sizes:  # As `generate` does. Other people's archives may hold the decomposition.
            table.pop(torch.ops.aten.scaled_dot_product_attention.default)
        program = torch.export.export(model, tuple(inputs), dynamic_shapes=dynamic_shapes)
        program = program.run_decompositions(table)
        torch.export.save(program, fusewright.folder / "model.pt2")
        named = zip(program.graph_signature.user_inputs, tree_leaves(inputs), strict=True)
        for name, tensor in (*named, *model.state_dict().items()):
            (fusewright.folder / name).write_bytes(bytes(tensor.flatten().view(torch.uint8).tolist()))
        nvrtc = next(Path(torch.__file__).parents[1].glob("nvidia/*/lib/libnvrtc.so.*"), "") if sizes else ""
        twins = Path(__file__).parents[2] / "shim/host_twins.h"
        runner = fusewright.path.with_name("run_cuda_on_host")
        result = subprocess.run(
            [runner, "model.pt2", nvrtc, twins, ".", library, ",".join(words), *map(str, sizes)],
            cwd=fusewright.folder,
            env=os.environ | {"ASAN_OPTIONS": "detect_leaks=0"},
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stdout + result.stderr

        def read(name, like):
            data = bytearray((fusewright.folder / name).read_bytes())
            return torch.frombuffer(data, dtype=like.dtype).view(like.shape)

        results = [[read(f"{word}.{n}", like) for n, like in enumerate(model(*inputs))] for word in words]
        return [line.split(": ")[1] for line in result.stdout.splitlines()], results

    return run


@pytest.fixture
def plan_for_hopper(fusewright):
    """The outline of what an archive would become on an H100."""
    planner = fusewright.path.with_name("plan_for_hopper")
    return lambda archive: json.loads(subprocess.check_output([planner, fusewright.folder / archive]))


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
