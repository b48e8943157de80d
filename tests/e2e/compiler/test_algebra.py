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
