import numpy as np
import onnx
import onnx.parser


def test_a_dataset_and_external_data_travel_with_compile(fusewright, fleet, tmp_path):
    router = fleet.default_router("--no-worker")
    fleet.worker(router, environment={"XDG_DATA_HOME": str(tmp_path / "elsewhere")})
    model = onnx.parser.parse_model(
        '<opset_import: ["": 20]> net (float[2, 64] x) => (float[2, 64] y) { y = MatMul(x, w) }'
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(64, dtype=np.float32), "w"))
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="weights.bin")
    x = np.linspace(-1, 1, 128, dtype=np.float32).reshape(2, 64)
    np.savez(tmp_path / "x.npz", x=x)
    np.savez(tmp_path / "y.npz", y=x)
    fusewright("dataset", "add", "ramp", "x.npz")
    options = (
        "--precision",
        "fp32,int8",
        "--dataset",
        "ramp",
        "--budget",
        0,
        "--no-benchmark",
        "--arch-spec",
        "cpu",
    )
    result = fusewright(
        "compile", "--onnx", "model.onnx", "--npz", "x.npz", "-o", "out/{precision}.tgz", *options
    )
    assert "Running on" in result.stderr
    fusewright("verify", "y.npz", "out/fp32.tgz", "out/int8.tgz", "--max-mape", 5)
