"""A module's peak of memory, beside eager's as PyTorch's allocator counts it."""

import json
import zipfile
from itertools import accumulate

import pytest
import torch
from torch.profiler import profile

MODEL = """import torch
from torch import nn
class Model(nn.Sequential):
    def __init__(self):
        super().__init__({layers})
def get_inputs():
    return [{example}]
"""
LAYER = "nn.Linear(2048, 2048)"
NETWORK = f"{LAYER}, nn.ReLU(), {LAYER}"
SCALES = 4 * 512


def model_file(fusewright, layers, example="torch.randn(512, 2048)"):
    (path := fusewright.folder / "layers.py").write_text(MODEL.format(layers=layers, example=example))
    return path


def exported(fusewright, layers, *options, **given):
    fusewright("export", model_file(fusewright, layers, **given), "--output", "layers.pt2", *options)
    with zipfile.ZipFile(fusewright.folder / "layers.pt2") as archive:
        (name,) = (each for each in archive.namelist() if each.endswith("fusewright.json"))
        return json.loads(archive.read(name))


def peak_on_cpu(source):
    model, inputs = source.Model(), source.get_inputs()
    with torch.no_grad(), profile(profile_memory=True) as trace:
        model(*inputs)
    events = sorted(trace.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    return max(accumulate(event.nbytes() for event in events if event.name() == "[memory]"))


@pytest.mark.parametrize(
    "layers",
    [NETWORK, f"{LAYER}, nn.ReLU(True), nn.Unflatten(1, (2, -1)), nn.Flatten(), nn.Linear(2048, 512)"],
)
def test_a_network_is_planned_within_eagers_peak(fusewright, plan_for_hopper, load, layers):
    described = exported(fusewright, layers)
    assert described["peak_bytes"] == peak_on_cpu(load(fusewright.folder / "layers.py"))
    assert plan_for_hopper("layers.pt2")["peak_bytes"] <= described["peak_bytes"] + SCALES


def test_a_small_layer_of_few_rows_does_without_sums_in_parts(fusewright, plan_for_hopper):
    layers = "nn.Conv1d(8, 100, 3), nn.Flatten(), nn.Linear(9000, 120)"
    exported(fusewright, layers, example="torch.randn(12, 8, 92)")
    assert plan_for_hopper("layers.pt2")["peak_bytes"] <= 4 * 12 * (9000 + 120) + 512


@pytest.mark.parametrize(
    "layers",
    [
        "nn.Conv2d(16, 512, 3, bias=False), nn.Softmax(1)",
        "nn.Conv2d(16, 64, 3, bias=False), nn.MaxPool2d(3, 2)",
        "nn.Conv2d(16, 64, 3, padding=1), nn.ZeroPad2d((0, -1, 0, 0))",
        "nn.Conv2d(16, 64, 7), nn.AvgPool2d(4)",
    ],
)
def test_a_16_bit_convolution_keeps_no_large_float32_sums(fusewright, plan_for_hopper, layers):
    example = "torch.randn(128, 16, 64, 64).half()"
    described = exported(fusewright, f"nn.Sequential({layers}).half()", example=example)
    assert plan_for_hopper("layers.pt2")["peak_bytes"] <= described["peak_bytes"]


def test_a_lone_matmul_takes_what_makes_it_fast(fusewright, plan_for_hopper):
    assert 2 * exported(fusewright, LAYER)["peak_bytes"] <= plan_for_hopper("layers.pt2")["peak_bytes"]


def test_a_free_size_leaves_eagers_peak_unknown(fusewright):
    assert exported(fusewright, NETWORK, "--dynamic", "rows=1..512@0:0")["peak_bytes"] is None


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("layers", "choice", "is_within"),
    [(NETWORK, "eager", True), (NETWORK, "any", False), (LAYER, "least", True)],
)
def test_the_peak_on_a_gpu_is_as_chosen(fusewright, generate, layers, choice, is_within):
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("float32 matmuls are left to cuBLAS on this card")
    model, new, (x,) = generate(
        model_file(fusewright, layers), "--peak-memory", choice, backend="cuda"
    ).pair()

    def peak_of(module):
        module(x)
        torch.cuda.reset_peak_memory_stats()
        held = torch.cuda.memory_allocated()
        module(x)
        return torch.cuda.max_memory_allocated() - held

    with torch.no_grad():
        assert (peak_of(new) <= 1.001 * peak_of(model)) == is_within
