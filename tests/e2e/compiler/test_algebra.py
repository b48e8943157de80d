import torch
from torch.testing import assert_close


def test_rewrites_are_listed_and_follow_the_weights(generate, models):
    generated = generate(models / "algebra.py", "--no-library", "--explain", backend="cpu")
    rewrites = generated.report["rewrites"]
    assert [(each["rewrite"].split()[0], each["collapses"]) for each in rewrites] == [
        *[("sums", True)] * 4,
        *[("folds", False)] * 2,
    ]
    assert all(f"{each['kernel']} {each['rewrite']}" in generated.summary for each in rewrites)

    model, new, (tokens, image) = generated.pair()
    new(tokens, image)
    for each in (model, new):
        each.linear.weight[:, 1].abs_()
        each.gain.neg_()
    tokens[0, 0, 0] = tokens[0, 1, 1] = image[1, 2, 9, 9] = torch.inf
    assert_close(new(tokens, image), model(tokens, image), rtol=1e-4, atol=1e-4, equal_nan=True)


INFINITE_WEIGHT = """
import torch
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(256, 256, bias=False)
        self.linear.weight.data[0, 0] = torch.inf
    def forward(self, x):
        return self.linear(x).sum(0)
def get_inputs():
    return [torch.randn(256, 256)]
"""


def test_a_rewrite_that_misses_the_bound_is_given_up(generate, tmp_path):
    (tmp_path / "model.py").write_text(INFINITE_WEIGHT)
    generated = generate(tmp_path / "model.py", "--no-library")
    assert generated.report["second_attempt"] and not generated.report["rewrites"]
    model, new, inputs = generated.pair()
    assert new(*inputs)[0].isnan() and model(*inputs)[0].isnan()
