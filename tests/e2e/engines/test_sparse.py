"""Sparse models, against spconv itself and against dense convolution."""

import numpy as np
import pytest
import torch
from engine_tools import QUICKLY, Unpacked, compile_model, floats, prepare, save_model

pytestmark = pytest.mark.xdist_group("engine_sparse")
GRID = "batch_size = 1, spatial_shape = [12, 12, 12]"
CUBE = f"{GRID}, kernel_shape = [3, 3, 3], pads = [1, 1, 1], dilations = [1, 1, 1]"
TWO_LAYERS = f"""
net (float[voxels, 1] x, int32[voxels, 4] at)
    => (float[voxels, 1] same, int32[?, 4] sites, float[?, 1] wide, float[?, ?, ?, ?, ?] map) {{
  near = fusewright.SparseNeighbours <{CUBE}, strides = [1, 1, 1]> (at, at)
  same = fusewright.SparseConv (x, near, ones)
  sites = fusewright.SparseSites <{CUBE}, strides = [1, 1, 1]> (at)
  table = fusewright.SparseNeighbours <{CUBE}, strides = [1, 1, 1]> (at, sites)
  wide = fusewright.SparseConv (x, table, filter)
  map = fusewright.SparseToDense <{GRID}> (wide, sites)
}}"""
FILTER = floats(1, 3, 3, 3, 1)
THREE = {"x": np.float32([[1], [2], [4]]), "at": np.int32([[0, 0, 0, 0], [0, 0, 0, 1], [0, 5, 5, 5]])}


@pytest.fixture(scope="module")
def engine(new_program, tmp_path_factory):
    program = new_program(tmp_path_factory.mktemp("sparse"))
    save_model(program.folder, TWO_LAYERS, THREE, {"ones": np.ones_like(FILTER), "filter": FILTER})
    compile_model(program, *QUICKLY, "--max-voxels", 20)
    return Unpacked(program.folder / "fp32.tgz")


@pytest.fixture(scope="module")
def network(new_program, tmp_path_factory):
    program = new_program(tmp_path_factory.mktemp("network"))
    prepare(program, "voxel_net.py", "--frames", 3)
    return program


def test_values_are_those_of_a_dense_convolution(engine):
    outputs = engine(**THREE)
    assert outputs["same"].ravel().tolist() == [3, 3, 4]
    dense = torch.zeros(1, 1, 12, 12, 12)
    dense[0, 0][tuple(THREE["at"][:, 1:].T)] = torch.from_numpy(THREE["x"][:, 0])
    wanted = torch.conv3d(dense, torch.from_numpy(FILTER).movedim(4, 1), padding=1)
    np.testing.assert_allclose(outputs["map"], wanted, atol=1e-6)
    assert outputs["sites"].tolist() == wanted[:, 0].nonzero().tolist()


def test_no_voxels_is_valid(engine):
    outputs = engine(x=np.zeros((0, 1), np.float32), at=np.zeros((0, 4), np.int32))
    assert (outputs["same"].shape, outputs["sites"].shape, outputs["map"].any()) == ((0, 1), (0, 4), False)


@pytest.mark.parametrize(
    ("voxels", "message"),
    [
        ([[0, 1, 2, 3], [0, 4, 4, 4], [0, 1, 2, 3]], "same coordinates"),
        ([[0, 0, 2, 7]] * 2, "same coordinates"),  # The top bit of a word, which carries into nothing.
        ([[0, 1, 2, 12]], "outside the grid"),
        ([[0, -(2**31), 2, 2**31 - 1]], "outside the grid"),
        ([[1, 1, 2, 3]], "outside the grid"),
        ([[0, 0, n // 12, n % 12] for n in range(21)], "voxels=0..20"),
        ([[0, 5, 5, n] for n in (1, 4, 7)], "too many voxels; compile with a larger --max-voxels: 81, and"),
    ],
)
def test_bad_voxels_are_refused(engine, voxels, message):
    assert message in engine(status=2, x=floats(len(voxels), 1), at=np.int32(voxels))


@pytest.mark.parametrize("arch", ["cpu", pytest.param("", marks=pytest.mark.gpu)])
def test_each_kind_of_layer_matches_spconv(network, arch):
    compile_model(network, *(QUICKLY if arch else ("--budget", 3)))
    report = network.json("verify", "reference.npz", "fp32.tgz", "--max-mape", 0.001)
    assert len(report["builds"][0]["outputs"]) == 6


def test_rows_are_aligned_by_coordinate_at_int8(network):
    compile_model(network, *QUICKLY, "--dataset-path", "model.npz", precision="int8")
    arrays = dict(np.load(network.folder / "reference.npz"))
    for name in ("output.coarse.features", "output.coarse.indices"):
        arrays[name] = arrays[name][::-1]
    np.savez(network.folder / "reversed.npz", **arrays)
    build = network.json("verify", "reversed.npz", "int8.tgz")["builds"][0]
    assert "down/SparseConv" in build["quantisation"]["int8_layers"]
    assert all(output["cosine"] > 0.995 for output in build["outputs"])


def test_the_ends_of_a_detector(fusewright):
    prepare(fusewright, "detector.py", "--frames", 3, "--dynamic", "points=1..200@points:0")
    compile_model(fusewright, *QUICKLY)
    fusewright("verify", "reference.npz", "fp32.tgz", "--max-mape", 0.001)
