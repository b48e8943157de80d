import pytest

MODEL = """
import torch
from torch import nn

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 8, 3, bias=False)
        self.table = nn.Embedding(5000, 6)

    def forward(self, image, tokens):
        features = self.conv(image).relu_().relu_()
        return features + self.table(tokens).view(1, 8, 1, 6)

def get_inputs():
    return [torch.randn(2, 3, 8, 8), torch.arange(8)]
"""


def test_an_expression_gets_the_floor_of_a_card_that_did_not_run(fusewright):
    shapes = ("--shape", "A=512,256", "--shape", "B=(128x256)")
    report = fusewright.json("baseline", "run", "A @ B.T", *shapes, "--dtype", "bf16", "--hardware", "MI300X")
    (product,) = report["operators"]
    assert (product["name"], product["shapes"]) == ("aten::mm", [[512, 256], [256, 128]])
    assert (product["flops"], product["bytes"]) == (
        2 * 512 * 256 * 128,
        2 * (512 * 256 + 256 * 128 + 512 * 128),
    )
    assert report["floor_us"] == pytest.approx(product["bytes"] / 5.3e6)
    assert report["time_us"] > 0
    assert (report["share"], product["roofline"]["share"]) == (None, None)
    assert "did not run" in report["warnings"][0]


def test_a_model_is_counted_operator_by_operator(fusewright, tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    report = fusewright.json("baseline", "run", "model.py", "--hardware", "L4")
    image, weights, features, rows, tokens = 4 * 384, 4 * 216, 4 * 576, 4 * 48, 8 * 8
    assert [(op["name"], op["calls"], op["bytes"], op["flops"]) for op in report["operators"]] == [
        ("aten::convolution", 1, image + weights + features, 2 * 576 * 27),
        ("aten::relu_", 2, 2 * features, 0),
        ("aten::embedding", 1, tokens + 2 * rows, 0),
        ("aten::add", 1, 2 * features + rows, 0),
    ]
    assert report["operators"][0]["roofline"]["dtype"] == "tf32"
    assert report["fused_floor_us"] == pytest.approx((image + weights + tokens + rows + features) / 300e3)
    assert "Fusing" in report["advice"]


@pytest.mark.gpu
def test_a_gpu_gives_kernels_and_their_library(fusewright):
    report = fusewright.json("baseline", "run", "(A @ A).relu()", "--shape", "A=4096,4096", "--dtype", "bf16")
    assert [op["kernels"][0]["library"] for op in report["operators"]] == ["cuBLAS", "ATen"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("A @ B", "--shape", "A=4,4"), "--shape B="),
        (("A @ A", "--shape", "A=4,5"), "4x5"),
        (("A @", "--shape", "A=4"), "SyntaxError"),
        (("A", "--shape", "A=4,-1"), "NAME=SIZE"),
        (("A", "--shape", "A=4", "--dtype", "float33"), "float33"),
        (("A", "--shape", "A=4", "--hardware", "H10"), "H100 SXM"),
    ],
)
def test_bad_input_is_explained(fusewright, arguments, message):
    assert message in fusewright("baseline", "run", *arguments, status=2).stderr


LAYERS = """
import torch
from torch import nn

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(8, 16, batch_first=True)
        self.encoder = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)

    def forward(self, x):
        return self.encoder(self.lstm(x)[0])

def get_inputs():
    return [torch.randn(2, 10, 8)]
"""


def test_whole_layers_in_one_operator_have_their_flops(fusewright, tmp_path):
    (tmp_path / "model.py").write_text(LAYERS)
    operators = fusewright.json("baseline", "run", "model.py")["operators"]
    weights, attention = 4 * 16 * (8 + 16) + 4 * 16 * 16 + 2 * 16 * 32, 2 * 10 * 16
    assert sum(op["flops"] * op["calls"] for op in operators) == 2 * 20 * (weights + attention)
