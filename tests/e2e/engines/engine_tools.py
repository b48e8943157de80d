import json
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime

MODELS = Path(__file__).parent / "models"
QUICKLY = ("--budget", 0, "--no-benchmark", "--arch-spec", "cpu")


def prepare(program, model, *options):
    files = ("--onnx-out", "model.onnx", "--npz-out", "model.npz", "--reference-out", "reference.npz")
    return program.json("prepare", MODELS / model, *files, *options)


def compile_model(program, *options, precision="fp32", status=0):
    files = ("--onnx", "model.onnx", "--npz", "model.npz", "-o", "{precision}.tgz")
    return program.json("compile", *files, "--precision", precision, *options, status=status)


def refusal(program, *options, **keywords):
    return compile_model(program, *QUICKLY, *options, status=2, **keywords)["error"]["message"]


def save_model(folder, text, inputs, weights=None, opset=20):
    """A graph in ONNX's own text form, and its sample."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>\n{text}')
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(value, name) for name, value in (weights or {}).items()
    )
    onnx.save(model, folder / "model.onnx")
    np.savez(folder / "model.npz", **inputs)
    return model


def onnx_runtime(folder, inputs, name="model.onnx"):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(folder / name, options)
    return dict(
        zip([output.name for output in session.get_outputs()], session.run(None, inputs), strict=True)
    )


def floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


class Unpacked:
    """An engine as a device has it: a folder, and nothing in the environment."""

    def __init__(self, archive, folder=None):
        self.folder = folder or archive.with_suffix("")
        self.folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["tar", "xzf", archive, "-C", self.folder], check=True)
        self.demo = self.folder / "bin/fusewright_inference_demo"
        self.manifest = json.loads((self.folder / "manifest.json").read_text())

    def run(self, *arguments, status=0):
        result = subprocess.run(
            [self.demo, *map(str, arguments)], capture_output=True, text=True, env={}, cwd=self.folder
        )
        assert result.returncode == status, result.stderr
        return result.stderr if status else result.stdout

    def __call__(self, status=0, **inputs):
        np.savez(self.folder / "in.npz", **inputs)
        text = self.run("--input", "in.npz", "--output", "out.npz", status=status)
        return text if status else dict(np.load(self.folder / "out.npz"))


def assert_same(got, wanted, tolerance=1e-5):
    for name, array in wanted.items():
        assert (got[name].dtype, got[name].shape) == (array.dtype, array.shape), name
        np.testing.assert_allclose(got[name], array, rtol=tolerance, atol=tolerance, err_msg=name)
