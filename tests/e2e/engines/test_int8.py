import shutil

import numpy as np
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

TWO_PATHS = """net (float[4, 64] x) => (float[4, 32] y) {
  ["calm"] a = MatMul(x, v)
  loud = Mul(x, gains)
  ["outliers"] b = MatMul(loud, w)
  y = Add(a, b)
}"""


def test_a_layer_that_loses_too_much_stays_in_fp16(fusewright, tmp_path):
    gains = np.float32([1000] + [1] * 63)
    weights = {"v": floats(64, 32, seed=1), "w": floats(64, 32, seed=2) / gains[:, None], "gains": gains}
    save_model(tmp_path, TWO_PATHS, {"x": floats(4, 64)}, weights)
    assert "dataset add" in refusal(fusewright, precision="int8")
    np.save(tmp_path / "stacked.npy", floats(40, 64, seed=3))
    fusewright("dataset", "add", "stack", "stacked.npy")
    (tmp_path / "stacked.npy").unlink()
    report = compile_model(fusewright, *QUICKLY, "--dataset", "stack", precision="int8")["builds"][0][
        "quantisation"
    ]
    assert (report["frames"], report["int8_layers"], report["fp16_layers"]) == (10, ["calm"], ["outliers"])
    np.savez(tmp_path / "reference.npz", **onnx_runtime(tmp_path, {"x": floats(4, 64)}))
    verdict = fusewright.json("verify", "reference.npz", "int8.tgz")
    assert verdict["builds"][0]["outputs"][0]["cosine"] > 0.999 and not verdict["origin_checked"]


@pytest.mark.parametrize(("precision", "offset"), [("fp16", 1500), ("bf16", 200)])
def test_a_layer_that_16_bits_would_spoil_stays_in_fp32(fusewright, tmp_path, precision, offset):
    text = TWO_PATHS.replace("Mul(x, gains)", "Concat <axis = 1> (x, x)")
    cancelling = np.repeat(np.float32([[offset], [-offset]]), 64, axis=0)
    weights = {"v": floats(64, 32, seed=1), "w": floats(128, 32, seed=2) + cancelling}
    inputs = {"x": floats(4, 64)}
    save_model(tmp_path, text, inputs, weights)
    np.savez(tmp_path / "reference.npz", **onnx_runtime(tmp_path, inputs))

    def cosine():
        return fusewright.json("verify", "reference.npz", f"{precision}.tgz")["builds"][0]["outputs"][0][
            "cosine"
        ]

    compile_model(fusewright, *QUICKLY, precision=precision)
    assert cosine() < 0.99
    build = compile_model(fusewright, *QUICKLY, "--min-cosine", 0.999, precision=precision)["builds"][0]
    assert build["narrowing"]["fp32_layers"] == ["outliers"]
    assert cosine() == pytest.approx(build["narrowing"]["cosine"], abs=1e-4) and cosine() > 0.999


@pytest.mark.parametrize(
    ("method", "low", "high"), [("minmax", 99, 101), ("percentile", 3.5, 4.5), ("entropy", 3, 9)]
)
def test_where_each_method_clips(fusewright, tmp_path, method, low, high):
    identity = {"w": np.eye(64, dtype=np.float32)}
    save_model(
        tmp_path,
        "net (float[1, 64] x) => (float[1, 64] y) { y = MatMul(x, w) }",
        {"x": floats(1, 64)},
        identity,
    )
    data = floats(500, 64)
    data[7, 7] = 100
    np.save(tmp_path / "data.npy", data)
    compile_model(
        fusewright,
        *QUICKLY,
        "--dataset-path",
        "data.npy",
        "--calibration",
        method,
        "--min-cosine",
        0,
        precision="int8",
    )
    assert low < Unpacked(tmp_path / "int8.tgz")(x=np.full((1, 64), 1000, np.float32))["y"].max() < high


def test_quantise_dequantise_pairs_become_integer_sums(fusewright, tmp_path):
    text = """net (float[1, 4, 6, 6] x) => (float[1, 5, 6, 6] y) <float scale = {0.03}, uint8 zero = {120}> {
      codes = QuantizeLinear(x, scale, zero)
      rounded = DequantizeLinear(codes, scale, zero)
      filter = DequantizeLinear <axis = 0> (w, scales)
      ["conv"] y = Conv <pads = [1, 1, 1, 1]> (rounded, filter)
    }"""
    inputs = {"x": floats(1, 4, 6, 6)}
    save_model(
        tmp_path,
        text,
        inputs,
        {"w": (floats(5, 4, 3, 3) * 30).astype(np.int8), "scales": abs(floats(5)) / 50},
    )
    assert compile_model(fusewright, *QUICKLY, precision="int8")["builds"][0]["quantisation"][
        "int8_layers"
    ] == ["conv"]
    assert_same(Unpacked(tmp_path / "int8.tgz")(**inputs), onnx_runtime(tmp_path, inputs))


def test_dataset_commands(fusewright, tmp_path):
    (frames := tmp_path / "frames").mkdir()
    assert "calibration set is empty" in fusewright("dataset", "add", "a", "frames", status=2).stderr
    np.save(frames / "0.npy", np.zeros((0, 3)))
    assert "calibration set is empty" in fusewright("dataset", "add", "a", "frames", status=2).stderr
    np.savez(frames / "1.npz", x=floats(2, 3))
    assert "letters" in fusewright("dataset", "add", "../a", "frames", status=2).stderr
    fusewright("dataset", "add", "a", "frames")
    assert "already" in fusewright("dataset", "add", "a", "frames", status=2).stderr
    assert [(each["name"], each["files"]) for each in fusewright.json("dataset", "list")["datasets"]] == [
        ("a", 2)
    ]
    shutil.copytree(
        tmp_path / "xdg-data/fusewright/datasets/a", newer := tmp_path / "xdg-data/fusewright/datasets/b"
    )
    (newer / "dataset.json").write_text('{"version": 2}')
    assert "newer Fusewright" in fusewright("dataset", "list", status=2).stderr
    for name in "ab":
        fusewright("dataset", "remove", name)
    assert fusewright.json("dataset", "list")["datasets"] == [] and (frames / "1.npz").exists()
