"""ONNX files from elsewhere, against ONNX Runtime and ONNX's own tests."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from engine_tools import (
    QUICKLY,
    Unpacked,
    assert_same,
    compile_model,
    floats,
    onnx_runtime,
    refusal,
    save_model,
)

LINEAR = "net (float[2, 64] x) => (float[2, 8] y) { y = MatMul(x, w) }"


def compiled(program, *options):
    compile_model(program, *QUICKLY, *options)
    return Unpacked(program.folder / "fp32.tgz")


def test_a_sample_of_the_backend_node_tests(fusewright):
    script = Path(__file__).parents[3] / "benchmarks/onnx_nodes.py"
    environment = fusewright.environment | {"FUSEWRIGHT_PROGRAM": str(fusewright.path)}
    result = subprocess.run(
        [sys.executable, script, "--every", "13"], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert int(result.stdout.split("  passed: ")[1].split()[0]) > 130


def test_a_guess_that_the_compiler_refuses_gives_way(fusewright, refuse_kernels_with):
    inputs = {"x": floats(71, 83)}
    text = "net (float[71, 83] x) => (float[71, 59] y) { y = MatMul(x, w) }"
    save_model(fusewright.folder, text, inputs, {"w": floats(83, 59, seed=1)})
    refuse_kernels_with("MatrixTiling<float")
    files = ("--onnx", "model.onnx", "--npz", "model.npz", "-o", "fp32.tgz", "--precision", "fp32")
    assert "refused the schedule 'matrix" in fusewright("compile", *files, *QUICKLY).stderr
    engine = Unpacked(fusewright.folder / "fp32.tgz")
    assert_same(engine(**inputs), onnx_runtime(fusewright.folder, inputs), 1e-4)


def test_recurrent_layers_loop_over_any_number_of_steps(fusewright):
    text = """
    net (float[steps, 3, 5] x, float[2, 3, 7] first)
        => (float[?, 2, 3, 7] y, float[2, 3, 7] h, float[2, 3, 7] c, float[?, 1, 3, 7] gated) {
      y, h, c = LSTM <hidden_size = 7, direction = "bidirectional"> (x, w, r, b, "", "", first)
      gated = GRU <hidden_size = 7, linear_before_reset = 1> (x, gru_w, gru_r, gru_b)
    }"""
    shapes = {
        "w": (2, 28, 5),
        "r": (2, 28, 7),
        "b": (2, 56),
        "gru_w": (1, 21, 5),
        "gru_r": (1, 21, 7),
        "gru_b": (1, 42),
    }
    weights = {name: floats(*shape, seed=seed) / 4 for seed, (name, shape) in enumerate(shapes.items())}
    save_model(fusewright.folder, text, {"x": floats(9, 3, 5), "first": floats(2, 3, 7)}, weights)
    engine = compiled(fusewright, "--dynamic", "steps=1..1000@x:0")
    for steps in (1, 700):
        inputs = {"x": floats(steps, 3, 5), "first": floats(2, 3, 7)}
        assert_same(engine(**inputs), onnx_runtime(fusewright.folder, inputs))


def test_shape_arithmetic_functions_and_branches_at_opset_11(fusewright):
    text = """
    net (float[batch, length, 6] x) => (float[?, ?] y, float[?, ?, ?] tail)
        <int64 one = {1}, int64[1] rest = {-1}, int64[1] first = {1},
        int64[1] end = {9223372036854775807}, int64 zero = {0}, int64 three = {3}> {
      shape = Shape(x)
      length = Gather(shape, one)
      steps = Range(zero, length, one)
      ramp = Cast <to = 1> (steps)
      column = Unsqueeze <axes = [1]> (ramp)
      shifted = local.Leak <slope = 0.25> (x, column)
      thrice = Mul(length, three)
      listed = Unsqueeze <axes = [0]> (thrice)
      target = Concat <axis = 0> (rest, listed)
      y = Reshape(shifted, target)
      rank = Size(shape)
      is_three = Equal(rank, three)
      tail = If (is_three) <
        then_branch = yes () => (float[?, ?, ?] a) { cut = Slice(x, first, end, first) a = Softmax(cut) },
        else_branch = no () => (float[?, ?, ?] b) { b = Identity(x) }>
    }
    <domain: "local", opset_import: ["": 11]>
    Leak <slope> (p, q) => (r) { sum = Add(p, q) r = LeakyRelu <alpha: float = @slope> (sum) }"""
    save_model(fusewright.folder, text, {"x": floats(2, 4, 6)}, opset=11)
    engine = compiled(fusewright, "--dynamic", "batch=1..3@x:0,length=1..40@x:1")
    for shape in ((1, 2, 6), (3, 40, 6), (2, 7, 6)):
        assert_same(engine(x=floats(*shape)), onnx_runtime(fusewright.folder, {"x": floats(*shape)}))


def test_edge_rules(fusewright):
    text = """
    net (float[2] a, float[2] b, float[1] five, float[1, 1, 4, 4] image)
        => (float[2] least, float[1] most, float[2] rounded, float[?, ?, ?, ?] pooled)
        <int64[1, 1] place = {0}, float[1] one = {1}> {
      least = Min(a, b)
      most = ScatterND <reduction = "max"> (five, place, one)
      half = Cast <to = 10> (b)
      rounded = Cast <to = 1> (half)
      pooled = AveragePool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1],
                            ceil_mode = 1, count_include_pad = 1> (image)
    }"""
    inputs = {"a": np.float32([np.nan, 1]), "b": np.float32([2049, np.nan]), "five": np.float32([5])}
    inputs["image"] = np.arange(1, 17, dtype=np.float32).reshape(1, 1, 4, 4)
    save_model(fusewright.folder, text, inputs)
    outputs = compiled(fusewright)(**inputs)
    assert np.isnan(outputs["least"]).all() and outputs["most"] == 5 and outputs["rounded"][0] == 2048
    assert outputs["pooled"][0, 0, -1].tolist() == [4.5, 7.5, 4]


def test_suppression_returns_its_true_rows(fusewright):
    text = """net (float[2, 300, 4] boxes, float[2, 3, 300] scores) => (int64[?, 3] kept)
        <int64[1] most = {6}, float[1] overlap = {0.3}, float[1] least = {1.5}> {
      kept = NonMaxSuppression(boxes, scores, most, overlap, least) }"""
    frames = [
        {"boxes": floats(2, 300, 4), "scores": floats(2, 3, 300, seed=1) + shift} for shift in (-0.6, 2, -9)
    ]
    save_model(fusewright.folder, text, frames[0])
    engine = compiled(fusewright)
    for frame in frames:
        assert_same(engine(**frame), onnx_runtime(fusewright.folder, frame))


def test_an_input_that_decides_a_shape_is_held_to_its_sample(fusewright):
    inputs = {"x": floats(6), "shape": np.int64([2, 3])}
    save_model(
        fusewright.folder,
        "net (float[6] x, int64[2] shape) => (float[?, ?] y) { y = Reshape(x, shape) }",
        inputs,
    )
    engine = compiled(fusewright)
    assert engine(**inputs)["y"].shape == (2, 3)
    assert "'shape' decides a shape" in engine(status=2, x=floats(6), shape=np.int64([3, 2]))


def test_every_refusal_is_named_at_once(fusewright):
    text = "net (float[2, 2] x) => (float y, float[2, 2] z) { y = Det(x) z = Relu <knob = 1> (x) }"
    save_model(fusewright.folder, text, {"x": floats(2, 2)})
    message = refusal(fusewright)
    assert "Det 'y': it is not supported" in message and "Relu 'z': its attribute 'knob'" in message


def test_external_data_stays_in_its_folder(fusewright, tmp_path):
    inputs = {"x": floats(2, 64)}
    model = save_model(tmp_path, LINEAR, inputs, {"w": floats(64, 8)})
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="weights.bin")
    assert_same(compiled(fusewright)(**inputs), {"y": inputs["x"] @ floats(64, 8)})

    (inner := tmp_path / "inner").mkdir()
    (inner / "link.bin").symlink_to(tmp_path / "weights.bin")
    (inner / "short.bin").write_bytes(b"1234")
    for location, message in [
        ("../weights.bin", "outside its folder"),
        (str(tmp_path / "weights.bin"), "outside its folder"),
        ("link.bin", "outside its folder"),
        ("absent.bin", "not beside it"),
        ("short.bin", "damaged"),
    ]:
        model = onnx.load(tmp_path / "model.onnx", load_external_data=False)
        model.graph.initializer[0].external_data[0].value = location
        (inner / "model.onnx").write_bytes(model.SerializeToString())
        assert (
            message
            in fusewright(
                "compile", "--onnx", "inner/model.onnx", "--precision", "fp32", "-o", "e.tgz", status=2
            ).stderr
        )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: data[:-9], "truncated"),
        (lambda data: b"version https://git-lfs", "LFS"),
    ],
)
def test_files_that_are_no_model(fusewright, tmp_path, change, message):
    model = save_model(tmp_path, LINEAR, {"x": floats(2, 64)}, {"w": floats(64, 8)})
    (tmp_path / "model.onnx").write_bytes(change(model.SerializeToString()))
    assert message in refusal(fusewright)
    assert not list(tmp_path.glob("*.tgz"))
