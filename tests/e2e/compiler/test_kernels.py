"""The kernels' results, with PyTorch as the oracle. `generate` itself also fails if any is wrong."""

import functools
import math
import os
import subprocess
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close


def relative_error(value, truth):
    return ((value.double() - truth.double()).norm() / truth.double().norm()).item()


def test_every_packing_fuses_without_expanding_its_weights(generate, models, load, backend):
    generated = generate(models / "packings.py", "--no-library", backend=backend)
    cases, report = load(models / "packings.py").CASES, generated.report
    found = [each["rewrite"] for each in report["rewrites"] if each["rewrite"].startswith("found")]
    assert len(found) == len(report["steps"]) == len(cases)
    for rewrite, (_, m, k, n, _, _, bits) in zip(found, cases, strict=True):
        assert f"{m}x{k} times {k}x{n} with {bits}-bit" in rewrite

    model, new, (inputs,) = generated.pair()
    for ours, theirs in zip(new(inputs), model(inputs), strict=True):
        assert relative_error(ours, theirs) < 2e-2
    for x in inputs:
        x[0, 3] = math.inf
    for index in (0, 1, 2, 12, 16):
        ours, theirs = (
            new(inputs)[index][0],
            model.layers[index].cpu().float()(inputs[index].cpu().float())[0],
        )
        assert_close(ours.cpu().float(), theirs, equal_nan=True)


def test_operators_in_combination(generate, models, backend):
    generated = generate(models / "operators.py", "--no-library", "--budget", 5, backend=backend)
    assert not [each for step in generated.report["steps"] for each in step["candidates"] if "fault" in each]
    model, new, inputs = generated.pair()
    assert_close(new(*inputs), model(*inputs), rtol=2e-2, atol=2e-2)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_triton_prints_every_operator(fusewright, models, device):
    hidden = {"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}
    options = ["--backend", "triton", "--no-library", "--no-benchmark", "--output", "module.py"]
    report = fusewright.json("generate", models / "operators.py", *options, environment=hidden)
    assert (report["passed"], report["backend"], report["interpreted"]) == (True, "triton", device == "cpu")
    assert not [each for step in report["steps"] for each in step["candidates"] if "fault" in each]
    assert (fusewright.folder / "module.py").read_text().count("@triton.jit") > len(report["steps"]) / 2


def test_matmuls_and_convolutions_are_tiled_on_the_cpu(generate, models):
    generated = generate(models / "matrices.py", "--no-library", "--dynamic", "rows=30..70@a:1,b:1")
    assert sum(step["schedule"].startswith("matrix") for step in generated.report["steps"]) == 11
    model, new, (image, *_) = generated.pair()
    inputs = image, torch.randn(2, 49, 300), torch.randn(2, 49, 19)
    for ours, theirs in zip(new(*inputs), model(*inputs), strict=True):
        bound = max(1e-5, torch.finfo(ours.dtype).eps) if ours.is_floating_point() else 0
        assert relative_error(ours, theirs) <= bound


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_triton_multiplies_tiles(fusewright, models, device):
    hidden = {"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}
    options = ["--backend", "triton", "--no-library", "--no-benchmark", "--output", "module.py"]
    report = fusewright.json("generate", models / "matrices.py", *options, environment=hidden)
    assert report["passed"]
    assert not [each for step in report["steps"] for each in step["candidates"] if "fault" in each]
    assert sum(step["schedule"].startswith("dot") for step in report["steps"]) == 10


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("file", "quantised"), [("packings.py", 16), ("many_rows.py", 8)])
def test_triton_multiplies_from_the_codes_of_quantised_weights(fusewright, models, device, file, quantised):
    hidden = {"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}
    options = ["--backend", "triton", "--no-library", "--no-benchmark", "--output", "module.py"]
    report = fusewright.json("generate", models / file, *options, environment=hidden)
    assert report["passed"]
    assert not [each for step in report["steps"] for each in step["candidates"] if "fault" in each]
    assert sum(step["schedule"].endswith("from codes") for step in report["steps"]) == quantised


def test_random_chains_of_operators(generate, models, backend):
    model, new, inputs = generate(models / "random_chains.py", backend=backend).pair()
    results = new(*inputs), model(*inputs), model.double()([each.double() for each in inputs[0]])
    for ours, eager, truth in zip(*results, strict=True):
        assert (ours - truth).norm() <= 4 * (eager - truth).norm() + 1e-5 * truth.norm()


def test_known_traps(generate, models, backend):
    generated = generate(models / "traps.py", "--mode", "train", backend=backend)
    assert [step["name"] for step in generated.report["steps"] if step["kind"] != "kernel"] == [
        "aten.sort.default"
    ]
    model, new, inputs = (
        each.train() if isinstance(each, torch.nn.Module) else each for each in generated.pair()
    )
    with torch.device(backend):
        square, row, large = (
            torch.tensor([[1.5, -0.3], [-2.2, 0.6]]),
            torch.arange(1.0, 5),
            torch.tensor([2049.0]),
        )
        image, long = torch.arange(1.0, 17).view(1, 1, 4, 4), inputs[4] + 3
        result = new(square, row, large, image, long, torch.tensor([2**40, -(2**40), -2]))
        with_nan = new(torch.tensor([[math.nan, 1], [2, math.nan]]), row.clone(), *inputs[2:])
    assert result["argmin"] == 1
    assert row.tolist() == [1, 1, 2, 3]
    assert result["rounded"] == 2048
    assert result["pooled"][0, 0, -1].tolist() == [4.5, 7.5, 4]
    assert with_nan["minimum"].isnan().all()
    assert relative_error(result["normalised"], torch.layer_norm(long.double(), long.shape)) < 1e-6
    assert result["looked_up"].tolist() == [16, 1, 15]
    assert result["same"].data_ptr() != large.data_ptr()
    model.norm(image[0, 0])
    model.norm(inputs[3][0, 0])
    assert new.calls == 2
    assert_close(new.norm.state_dict(), model.norm.state_dict())


def test_plain_attributes_carry_state_from_call_to_call(generate, tmp_path, backend):
    (tmp_path / "model.py").write_text("""
import torch
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden, self.count = torch.randn(3, 8), torch.zeros(())
    def forward(self, x):
        self.hidden = torch.tanh(x + self.hidden.to(x.device))
        return self.hidden + self.count.add_(1)
def get_inputs():
    return [torch.randn(3, 8)]
""")
    model, new, inputs = generate(tmp_path / "model.py", backend=backend).pair()
    assert not new.state_dict()
    for _ in range(3):
        assert_close(new(*inputs), model(*inputs))


def test_one_module_serves_a_range_of_sizes(generate, tmp_path, backend):
    (tmp_path / "model.py").write_text("""
import torch
class Model(torch.nn.Linear):
    def __init__(self):
        super().__init__(24, 40)
    def forward(self, x, mask):
        scores = super().forward(x).masked_fill(mask[..., None] > 1, -9).softmax(1)
        return scores.flatten(0, 1) + 1, torch.cat([x, x], 1).mean(1)
def get_inputs():
    return [torch.randn(1, 10, 24), torch.randn(1, 10)]
""")
    sizes = ["--dynamic", "batch=1..8@x:0,mask:0,length=1..300@x:1,1:1"]
    model, new, _ = generate(tmp_path / "model.py", *sizes, "--budget", 2, backend=backend).pair()
    with torch.device(backend):
        for batch, length in [(1, 1), (3, 77), (8, 300)]:
            inputs = torch.randn(batch, length, 24), torch.randn(batch, length)
            assert_close(new(*inputs), model(*inputs))
        with pytest.raises(ValueError, match=r"batch from 1 to 8.*\(9, 2, 24\)"):
            new(torch.randn(9, 2, 24), torch.randn(9, 2))


def test_one_layer_both_decodes_and_prefills(generate, models, backend):
    sizes = ["--dynamic", "length=1..40@x:1,past=1..100@keys:2,values:2", "--fallback"]
    generated = generate(models / "decoder_layer.py", *sizes, backend=backend)
    cases = generated.report["size_cases"]
    assert [case["sizes"]["length"]["up_to"] for case in cases] == [1, 16, 40]
    skinny = [sum("skinny" in step.get("schedule", "") for step in case["steps"]) for case in cases]
    assert skinny == [2, 2, 0]
    model, new, _ = generated.pair()
    assert [each.name for each in generated.module.PROGRAM.prepared].count("codes") == 2, (
        "the cases share them"
    )
    with torch.device(backend):
        for length, past in [(1, 77), (5, 1), (16, 9), (17, 100), (41, 3)]:
            inputs = torch.randn(1, length, 64), torch.randn(1, 2, past, 32), torch.randn(1, 2, past, 32)
            assert_close(new(*inputs), model(*inputs), rtol=1e-4, atol=1e-4)


@pytest.fixture(scope="module")
def exported(new_program, tmp_path_factory):
    @functools.cache
    def export(name):
        program = new_program(tmp_path_factory.mktemp("exported"))
        program("export", Path(__file__).parent / f"models/{name}.py", "--output", "model.pt2")
        return program.folder / "model.pt2"

    return export


@pytest.mark.xdist_group("exported")
@pytest.mark.parametrize(("target", "every"), [("cuda:90", 11), ("hip:gfx942", 7)])
def test_emitted_triton_compiles(fusewright, exported, target, every):
    fusewright.path = fusewright.path.with_name("check_triton_compiles")
    assert fusewright(exported("operators"), target, every).stdout.count("compiled: ") >= 80 // every


@pytest.mark.xdist_group("exported")
@pytest.mark.parametrize(
    ("name", "capability"),
    [*((name, "90") for name in ("packings", "operators", "recurrent", "caches", "tiles")), ("tiles", "80")],
)
def test_emitted_cuda_compiles_and_runs_on_the_host(fusewright, exported, name, capability):
    checker = fusewright.path.with_name("check_cuda_on_host")
    nvrtc = next(Path(torch.__file__).parents[1].glob("nvidia/*/lib/libnvrtc.so.*"), None)
    if nvrtc is None:
        pytest.skip("this PyTorch comes without NVRTC")
    result = subprocess.run(
        [
            checker,
            exported(name),
            nvrtc,
            Path(__file__).parents[2] / "shim/host_twins.h",
            "2",
            capability,
        ],
        env=os.environ | {"ASAN_OPTIONS": "detect_leaks=0"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("right: ") >= 30
    assert name != "tiles" or result.stdout.count("right: tiled") >= 20
    assert name != "tiles" or "tiles=1x" in result.stdout
    assert result.stdout.count("right: time loop") == (7 if name == "recurrent" else 0)


@pytest.mark.gpu
def test_a_result_may_outgrow_32_bit_offsets(generate, tmp_path):
    (tmp_path / "model.py").write_text("""import torch
class Model(torch.nn.Module):
    def forward(self, rows, columns):
        return rows[:, None] + columns
def get_inputs():
    return [torch.randint(-60, 60, (size,), dtype=torch.int8) for size in (66_000, 32_771)]
""")
    model, new, inputs = generate(tmp_path / "model.py", "--no-library", backend="cuda").pair()
    result = new(*inputs)
    assert result.numel() > 2**31 and torch.equal(result, model(*inputs))


def test_triton_reduces_down_ragged_columns_and_over_windows(fusewright):
    (fusewright.folder / "model.py").write_text("""import torch
class Model(torch.nn.Module):
    def forward(self, x, y):
        return x.argmax(1), x.softmax(1), x.cumsum(1), torch.max_pool1d(y, 5, 1, 2, 3)
def get_inputs():
    return [torch.randn(3, 37, 301), torch.randn(2, 3, 301)]
""")
    options = ["--backend", "triton", "--no-library", "--no-benchmark", "--budget", 0, "-o", "module.py"]
    assert fusewright.json("generate", "model.py", *options)["passed"]
    source = (fusewright.folder / "module.py").read_text()
    assert "tl.minimum(" in source and "tl.max_contiguous(row, 1)" in source
