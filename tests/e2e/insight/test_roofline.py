from xml.etree import ElementTree

import pytest

SVG = "{http://www.w3.org/2000/svg}"


def test_figures_give_intensity_bound_floor_and_share(fusewright):
    report = fusewright.json("roofline", "--gpu", "a100", "--bytes", 2.039e9, "--flops", 1e11, "--time-ms", 4)
    assert (report["bound"], report["warnings"]) == ("memory", [])
    assert (report["intensity"], report["floor_us"], report["share"]) == pytest.approx(
        (49.04, 1000, 0.25), 1e-3
    )


def test_a_figure_above_the_peak_is_called_out(fusewright):
    text = fusewright("roofline", "--gpu", "H100", "--bytes", 1e9, "--flops", 1e12, "--time-ms", 0.5).stdout
    assert "2 PFLOP/s is above the fp16 peak" in text
    assert (
        "above the memory peak"
        in fusewright("roofline", "--gpu", "L4", "--bytes", 1e9, "--time-ms", 1).stdout
    )


def test_the_plot_puts_a_kernel_at_its_floor_on_the_roof(fusewright, tmp_path):
    figures = ("--bytes", 1e8, "--flops", 312e9, "--time-ms", 1)
    fusewright("roofline", "--gpu", "A100", *figures, "--plot", "plots/roof.svg")
    chart = ElementTree.parse(tmp_path / "plots/roof.svg")
    roofs = [path.get("d") for path in chart.iter(SVG + "path") if path.get("fill") == "none"]
    (point,) = chart.iter(SVG + "circle")
    assert f" {point.get('cy')}H" in roofs[-1]


def test_every_card_has_a_source(fusewright):
    cards = fusewright.json("roofline", "--list-gpus")["gpus"]
    assert len(cards) >= 12
    assert all(card["source"] and card["flops_per_second"]["bf16"] > 0 for card in cards)


def test_measured_peaks_are_remembered(fusewright):
    measured = fusewright.json("roofline", "--measure")
    assert measured["device"]["flops_per_second"]["fp32"] > 0
    peaks = measured["published"] or measured["device"]
    report = fusewright.json("roofline", "--bytes", 1e9, environment={"FUSEWRIGHT_PYTHON": "absent"})
    assert report["floor_us"] == pytest.approx(1e15 / peaks["bytes_per_second"])
    baseline = fusewright.json("baseline", "run", "A + A", "--shape", "A=1000")
    assert baseline["share"] == pytest.approx(8000e6 / peaks["bytes_per_second"] / baseline["time_us"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--gpu", "RTX 4080", "--bytes", 1), "nearest names are RTX 4090"),
        (("--gpu", "A100", "--flops", 1, "--dtype", "fp8"), "no peak for fp8"),
        (("--gpu", "A100", "--bytes", 1, "--time-ms", 0), "more than 0"),
        (("--gpu", "A100", "--bytes", -1), "at least 0"),
        (("--gpu", "A100"), "needs --bytes"),
    ],
)
def test_bad_figures_are_explained(fusewright, arguments, message):
    assert message in fusewright("roofline", *arguments, status=2).stderr


MODEL = """
import torch
from torch import nn

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(8, 32, 3, groups=2, bias=False)
        self.up = nn.ConvTranspose2d(32, 16, 2, stride=2, bias=False)
        self.mix = nn.Linear(64, 64, bias=False)

    def forward(self, image):
        features = self.mix(self.up(torch.tanh(self.conv(image) * 2) + 1))
        return features.softmax(-1)

def get_inputs():
    return [torch.randn(4, 8, 34, 34)]
"""


def test_a_model_is_counted_by_fused_group_as_pytorch_counts_it(fusewright, tmp_path):
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    (tmp_path / "model.py").write_text(MODEL)
    names = {}
    exec(MODEL, names)
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        names["Model"]()(*names["get_inputs"]())
    report = fusewright.json(
        "roofline", "model.py", "--gpu", "H100", "--time-ms", 1e-6, "--plot", "model.svg"
    )
    # PyTorch counts products and convolutions alone.
    assert counter.get_total_flops() <= report["flops"] <= 1.05 * counter.get_total_flops()
    softmax = report["groups"][-1]
    assert "softmax" in softmax["name"]
    assert "model.py:14" in softmax["place"]
    least_bytes = 4 * (4 * 8 * 34 * 34 + 32 * 4 * 9 + 32 * 16 * 4 + 64 * 64 + 4 * 16 * 64 * 64)
    assert report["bytes"] >= least_bytes
    assert report["floor_us"] == pytest.approx(sum(group["floor_us"] for group in report["groups"]))
    assert report["floor_us"] >= report["fused_floor_us"] >= least_bytes / 3.35e6
    assert "above the peak" in report["warnings"][0]
    assert len(list(ElementTree.parse(tmp_path / "model.svg").iter(SVG + "circle"))) == len(report["groups"])
