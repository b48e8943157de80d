"""Where TF32 is used, and that each side of a comparison gets the same freedom."""

import pytest
import torch

MODEL = """
import torch
{setting}
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.linear = torch.nn.Conv2d(16, 16, 3), torch.nn.Linear(32, 48)
    def forward(self, image, tokens):
        return self.conv(image), self.linear(tokens)
def get_inputs():
    return [torch.randn(1, 16, 10, 10), torch.randn(64, 32)]
"""
CAPTURING_MODEL = """
import torch
from torch import nn
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        layers = [nn.Conv2d(4, 4, 3), *(nn.BatchNorm2d(4) for _ in range(4))]
        self.layers = nn.ModuleList(layers)
        self.block = lambda x: self.layers[1](layers[0](x))
        self.steps = [lambda x, norm=layers[2]: norm(x).sin(), lambda x, *, norm=layers[3]: norm(x).tanh()]
        layers[0].register_forward_hook(lambda _layer, _inputs, y: layers[4](y).relu())
        self.activation = nn.functional.relu
    def forward(self, x):
        x = self.steps[1](self.steps[0](self.block(x)))
        return x if self.activation is nn.functional.relu else -x
def get_inputs():
    return [torch.randn(4, 4, 20, 20)]
"""
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def arithmetic_of(report):
    return [step["tensor_cores"].split()[0] for step in report["steps"] if step["tensor_cores"]]


def test_tf32_is_right_only_where_it_is_allowed(fusewright):
    (fusewright.folder / "model.py").write_text(MODEL.format(setting=""))
    options = ["--backend", "triton", "--no-library", "--output", "module.py", "--precision", "tf32"]
    summary = fusewright("generate", "model.py", *options, environment=NO_GPU).stdout
    assert "rounded to TF32 in 2 kernels" in summary and "Eager's error is taken with TF32" in summary

    (fusewright.folder / "kernel.py").write_text("""
import torch
from reference import Model
def rounded(x):
    return x.half().float()
class ModelNew(Model):
    def forward(self, image, tokens):
        return self.conv(image), rounded(tokens) @ rounded(self.linear.weight).T + self.linear.bias
""")
    judge = ["evaluate", "kernelbench", "--impl", "kernel.py", "--reference", "model.py", "--no-defense"]
    assert fusewright.json(*judge, "--precision", "tf32", environment=NO_GPU)["verdict"] == "passed"
    assert fusewright.json(*judge, environment=NO_GPU, status=1)["verdict"] == "wrong"


def test_layers_that_functions_capture_are_in_the_float64_model_too(fusewright, generate):
    (model := fusewright.folder / "model.py").write_text(CAPTURING_MODEL)
    checks = generate(model, "--mode", "train").report["accuracy"]
    assert {each["against"] for each in checks} == {"float64"}
    assert max(each["eager_error"] for each in checks if each["inputs"] == "signed") < 1e-4

    (fusewright.folder / "kernel.py").write_text("from reference import Model as ModelNew\n")
    judge = ["evaluate", "kernelbench", "--impl", "kernel.py", "--reference", "model.py", "--no-defense"]
    assert fusewright.json(*judge)["cases"][0]["basis"] == "float64"


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("setting", "precision", "expected"),
    [
        ("", "match", ["TF32", "split"]),
        ("torch.backends.cudnn.allow_tf32 = False", "match", ["split", "split"]),
        ("torch.set_float32_matmul_precision('high')", "match", ["TF32", "TF32"]),
        ("torch.backends.cudnn.allow_tf32 = False", "tf32", ["TF32", "TF32"]),
        ("", "ieee", []),
    ],
)
def test_the_models_own_settings_hold_unless_overridden(fusewright, setting, precision, expected):
    # Tiny products are not worth splitting.
    larger = MODEL.replace("1, 16, 10, 10", "64, 16, 64, 64").replace("64, 32", "262144, 32")
    (fusewright.folder / "model.py").write_text(larger.format(setting=setting))
    options = ["--no-library", "--no-benchmark", "--budget", 0, "--precision", precision]
    report = fusewright.json("generate", "model.py", "--output", "module.py", *options)
    assert arithmetic_of(report) == expected


@pytest.mark.gpu
def test_a_modules_library_calls_keep_its_precision(generate, tmp_path):
    (tmp_path / "model.py").write_text(MODEL.format(setting="").replace("16", "128"))
    model, new, inputs = generate(tmp_path / "model.py", "--precision", "ieee", backend="cuda").pair()
    truth = model.double()(*(each.double() for each in inputs))[0]
    assert (new(*inputs)[0] - truth).norm() < 1e-5 * truth.norm()
    assert torch.backends.cudnn.allow_tf32
