"""The tiled product's guards and schedules, with PyTorch in float64 as the oracle."""

import copy
import subprocess
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close


def assert_every_element_is_near(ours, model, inputs):
    """Each against the sum of its own terms' sizes, so that no large neighbour hides a small one."""
    wide, inputs = copy.deepcopy(model).cpu().double(), [each.cpu().double() for each in inputs]
    truths = wide(*inputs)
    wide.convolution.weight.abs_()
    sizes = wide(*(each.abs().nan_to_num(0, 0, 0) for each in inputs))
    for number, (own, truth, size) in enumerate(zip(ours, truths, sizes, strict=True)):
        own, is_finite = own.cpu().double(), truth.isfinite()
        assert_close(own[~is_finite], truth[~is_finite], equal_nan=True)
        bound = 3e-7 if number == 0 else 3e-4  # The convolutions may use TF32.
        assert ((own - truth).abs() <= bound * size)[is_finite].all()


def test_values_beyond_float16_still_give_eagers_answer(run_on_host, models, load):
    source = load(models / "hard_values.py")
    torch.manual_seed(0)
    model, inputs = source.Model(), source.get_inputs()
    schedules, results = run_on_host(model, inputs, ["scaled", "lockstep", "tf32 halves"])
    assert all(each.startswith("tiled") for each in schedules)
    assert sum("scaled" in each for each in schedules) >= 4
    assert any("tf32 halves" in each for each in schedules)
    for ours in results:
        assert_every_element_is_near(ours, model, inputs)


def test_images_between_convolutions_are_copied_with_their_channels_last(run_on_host, models, load):
    source = load(models / "image_layouts.py")
    torch.manual_seed(0)
    model, inputs = source.Model(), source.get_inputs()
    free = [{0: torch.export.Dim("batch", min=1, max=40)}]
    schedules, results = run_on_host(model, inputs, ["specialised", "halos=2", "chunks=8"], free, [2])
    assert sum("copied/staged" in each for each in schedules) >= 3 * 4
    truths = model.double()(inputs[0].double())
    for ours in results:
        assert_close([each.double() for each in ours], truths, rtol=2e-3, atol=1e-3)


def test_tiles_summarise_what_follows_them_and_fill_concatenations(run_on_host, models, load):
    source = load(models / "summaries.py")
    torch.manual_seed(0)
    model, inputs = source.Model(), source.get_inputs()
    schedules, results = run_on_host(model, inputs, ["scaled", "specialised", "then sweeps"], sizes=[1])
    assert (
        sum(each.endswith("for cat") for each in schedules) <= 3
    )  # The input is the one part that is copied.
    first = schedules[: len(schedules) // 3]
    for last_op in ("mean", "amin", "amax", "sum"):
        assert [each.startswith("tiled") for each in first if each.endswith(f"for {last_op}")] == [True]
    truths = model.double()(*(each.double() for each in inputs))
    for ours in results:
        assert_close([each.double() for each in ours], truths, rtol=3e-3, atol=5e-3)
        assert_close([each.double() for each in ours[5:8]], truths[5:8], rtol=1e-5, atol=1e-5)


def test_every_schedule_of_a_summary_with_many_values_a_thread_compiles(fusewright):
    class Model(torch.nn.ConvTranspose2d):
        def forward(self, image):
            return torch.nn.functional.instance_norm(super().forward(image).abs())

    program = torch.export.export(Model(10, 8, 3, stride=2, groups=2), (torch.randn(2, 10, 11, 13),))
    torch.export.save(program.run_decompositions(), fusewright.folder / "model.pt2")
    nvrtc = next(Path(torch.__file__).parents[1].glob("nvidia/*/lib/libnvrtc.so.*"))
    checker = fusewright.path.with_name("time_schedules")
    command = [checker, fusewright.folder / "model.pt2", "--nvrtc", nvrtc, "--check", "--compile-only"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 and "halos=2: compiles" in result.stdout, result.stdout + result.stderr


def test_images_of_whole_sectors_are_stored_from_registers(run_on_host):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.pointwise, self.same = torch.nn.Conv2d(10, 21, 1), torch.nn.Conv2d(10, 21, 3, padding=1)

        def forward(self, narrow, wide):
            return [self.pointwise(narrow).relu(), self.same(wide) + wide[:, :1]]

    torch.manual_seed(0)
    model, inputs = Model(), [torch.randn(3, 10, 6, 12), torch.randn(2, 10, 9, 24)]
    schedules, (ours,) = run_on_host(model, inputs, ["direct"])
    assert sum("direct" in each for each in schedules) == 2
    assert_close(ours, model(*inputs), rtol=2e-3, atol=2e-3)


def test_16_bit_results_are_right_in_and_beyond_their_kernels(run_on_host, models, load):
    source = load(models / "narrow_results.py")
    torch.manual_seed(0)
    model, inputs = source.Model(), source.get_inputs()
    for ours in run_on_host(model, inputs, ["specialised", "then sweeps"])[1]:
        assert_close(ours, model(*inputs), rtol=3e-3, atol=3e-3)


def test_long_filters_run_on_tensor_cores(run_on_host, models, load):
    source = load(models / "long_filters.py")
    torch.manual_seed(0)
    model, inputs = source.Model(), source.get_inputs()
    schedules, results = run_on_host(model, inputs, ["specialised", "lockstep"])
    assert len(schedules) == 2 * 3 and all(each.startswith("tiled") for each in schedules)
    for ours in results:
        assert_close(ours, model(*inputs), rtol=3e-3, atol=3e-3)


def test_large_windows_of_few_channels_share_their_reads(run_on_host, models, load):
    source = load(models / "large_windows.py")
    torch.manual_seed(0)
    model, inputs = source.Model(), source.get_inputs()
    schedules, results = run_on_host(model, inputs, ["tiles=1x"])
    assert sum("tiles=1x" in each for each in schedules) == 7
    assert sum(each.startswith("tiled") for each in schedules) == 1
    ours, truths = results[0], model(*inputs)
    assert_close(ours[:3] + ours[4:7], truths[:3] + truths[4:7])
    assert_close(ours, truths, rtol=3e-3, atol=3e-3)


def test_convolutions_that_tiles_cannot_take_are_left_to_the_library(plan_for_hopper, fusewright):
    (fusewright.folder / "filters.py").write_text(
        "import torch\n"
        "from torch.nn import Conv1d, ConvTranspose1d\n"
        "class Model(torch.nn.ModuleList):\n"
        "    def __init__(self):\n"
        "        within = [Conv1d(8, 16, 1024), ConvTranspose1d(8, 16, 32, 16), Conv1d(8, 2, 1025)]\n"
        "        super().__init__([*within, Conv1d(8, 16, 1025), ConvTranspose1d(8, 16, 34, 17)])\n"
        "    def forward(self, x):\n"
        "        return [layer(x) for layer in self]\n"
        "def get_inputs():\n"
        "    return [torch.randn(4, 8, 4000)]\n"
    )
    fusewright("export", "filters.py", "--output", "filters.pt2")
    plan = plan_for_hopper("filters.pt2")
    assert [step["name"] for step in plan["steps"] if step["is_call"]] == 2 * ["aten.convolution.default"]
    assert sum(each.startswith("tiled") for each in plan["schedules"]) == 2


def test_quantised_weights_are_decoded_in_registers_at_any_number_of_rows(run_on_host, models, load):
    source = load(models / "many_rows.py")
    torch.manual_seed(0)
    model, inputs = source.Model(), source.get_inputs()
    schedules, results = run_on_host(model, inputs, ["mapped", "lockstep", "parts"], sizes=[1])
    assert all(each.startswith("tiled") for each in schedules)
    assert all(any(way in each for each in schedules) for way in ("mapped/staged", "staged/mapped"))
    for ours in results:
        for own, eager in zip(ours, model(*inputs), strict=True):
            assert_close(own, eager, rtol=0.02, atol=0.02 * eager.float().std().item())


def test_four_bit_weights_are_decoded_exactly_as_eager_rounds_them(run_on_host, models, load):
    packings = load(models / "packings.py")
    torch.manual_seed(0)
    model = packings.Model()
    sizes = [
        (torch.bfloat16, 70, 1),
        (torch.bfloat16, 37, 2.0**120),
        (torch.float16, 70, 1),
        (torch.float16, 37, 2.0**-10),
    ]
    model.layers = torch.nn.ModuleList(packings.SliceAssigned(64, n, 32, dtype) for dtype, n, _ in sizes)
    for layer, (_, _, factor) in zip(model.layers, sizes, strict=True):
        layer.scales *= factor
    inputs = [[torch.eye(64, dtype=dtype) for dtype, _, _ in sizes]]
    schedules, results = run_on_host(model, inputs, ["specialised", "lockstep"], sizes=[1])
    assert all(each.startswith("tiled") for each in schedules)
    for ours in results:
        assert_close(ours, [layer.weight() for layer in model.layers], rtol=0, atol=0)


def test_a_gate_is_the_epilogue_of_one_product(run_on_host, models, load):
    source = load(models / "gates.py")
    torch.manual_seed(0)
    model, inputs = source.Model(), source.get_inputs()
    schedules, results = run_on_host(model, inputs, ["specialised", "lockstep", "then sweeps"], sizes=[1])
    assert len(schedules) == 3 * source.PRODUCTS and all(each.startswith("tiled") for each in schedules)
    for ours in results:
        for own, eager in zip(ours, model(*inputs), strict=True):
            assert_close(own, eager, rtol=0.02, atol=0.02 * eager.float().std().item())


def test_only_layers_that_feed_an_activation_are_taken_from_the_library(plan_for_hopper, fusewright):
    (fusewright.folder / "block.py").write_text(
        "import torch\n"
        "from torch.nn.functional import gelu, silu\n"
        "class Model(torch.nn.Module):\n"
        "    def __init__(self):\n"
        "        super().__init__()\n"
        "        self.layers = torch.nn.ModuleList(torch.nn.Linear(256, 256).half() for _ in range(5))\n"
        "    def forward(self, x):\n"
        "        plain, activated, gate, up, both = (layer(x) for layer in self.layers)\n"
        "        first, second = both.chunk(2, -1)\n"
        "        return plain + x, gelu(activated), silu(gate) * up, silu(first) * second\n"
        "def get_inputs():\n"
        "    return [torch.randn(4, 128, 256).half()]\n"
    )
    fusewright("export", "block.py", "--output", "block.pt2")
    plan = plan_for_hopper("block.pt2")
    assert [step["name"] for step in plan["steps"] if step["is_call"]] == ["aten.addmm.default"]
    assert sorted(each.split()[0] for each in plan["schedules"]) == ["map", "tiled", "tiled", "tiled"]


def test_a_long_summary_of_few_channels_is_not_left_to_a_few_blocks(plan_for_hopper, fusewright):
    (fusewright.folder / "stage.py").write_text(
        "import torch\n"
        "from torch import nn\n"
        "class Model(nn.Sequential):\n"
        "    def __init__(self):\n"
        "        a, b = ((nn.Conv2d(n, 64, 3, padding=1), nn.BatchNorm2d(64), nn.ReLU()) for n in (3, 64))\n"
        "        super().__init__(*a, *b, nn.MaxPool2d(2), nn.Conv2d(64, 64, 3))\n"
        "def get_inputs():\n"
        "    return [torch.rand(8, 3, 224, 224)]\n"
    )
    fusewright("export", "stage.py", "--mode", "train", "--output", "stage.pt2")
    tiled = [each for each in plan_for_hopper("stage.pt2")["schedules"] if each.startswith("tiled")]
    assert len(tiled) == 3 and not any("then sweeps" in each for each in tiled)


def test_unusual_gates_are_right(run_on_host):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = torch.nn.ModuleList(torch.nn.Linear(40, 24).half() for _ in range(12))

        def forward(self, x, order):
            y = [layer(x) for layer in self.layers]
            shifted = torch.nn.functional.pad
            return (
                shifted(y[0], (1, -1), value=3) * y[1],
                shifted(y[2], (0, 0, 1, -1), value=3) * shifted(y[3], (0, 0, 1, -1), value=2),
                y[4][:, order] * y[5].flip(1),
                (y[6].float() * y[7].sigmoid()).sum(0),
                y[8].T * y[9].T,
                (y[10].relu() * y[11]).softmax(1),
            )

    torch.manual_seed(0)
    model, inputs = Model(), [torch.randn(70, 40).half(), torch.randperm(24)]
    free = ({0: torch.export.Dim("rows", min=2, max=300)}, None)
    for ours in run_on_host(model, inputs, ["specialised", "lockstep"], free, sizes=[70])[1]:
        assert_close(ours, list(model(*inputs)), rtol=0.01, atol=0.01)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "name",
    [
        "hard_values",
        "tiles",
        "image_layouts",
        "many_rows",
        "gates",
        "long_filters",
        "narrow_results",
        "large_windows",
    ],
)
def test_every_candidate_is_right_on_a_gpu(generate, models, name):
    generated = generate(
        models / f"{name}.py", "--no-library", "--peak-memory", "any", "--budget", 120, backend="cuda"
    )
    assert not [each for step in generated.report["steps"] for each in step["candidates"] if "fault" in each]
    assert any(step["schedule"].startswith("tiled") for step in generated.report["steps"])
    if name == "hard_values":
        model, new, inputs = generated.pair()
        assert_every_element_is_near(new(*inputs), model, inputs)
