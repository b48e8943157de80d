"""Attention's kernels, with PyTorch as the oracle. Without a GPU, the emitted CUDA runs on the host."""

import math

import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention
from torch.utils._pytree import tree_map_only


def assert_as_exact_as_eager(ours, model, inputs):
    wide = tree_map_only(torch.Tensor, lambda x: x.double() if x.is_floating_point() else x, inputs)
    for own, eager, truth in zip(ours, model(*inputs), model(*wide), strict=True):
        assert torch.equal(own.isnan(), eager.isnan())
        assert not own[(truth == 0).all(-1)].any()
        error, eager_error = ((each - truth).nan_to_num(0).norm() for each in (own, eager))
        slack = torch.finfo(own.dtype).eps * (2 if own.dtype == torch.float32 else 1 / 4)
        assert error <= 2 * eager_error + slack * truth.nan_to_num(0, 0, 0).norm()


@pytest.fixture
def on_host(run_on_host):
    """Runs a model once for each word, checks it, and gives the schedules that its attentions had."""

    def run(model, inputs, words, *options, **named_options):
        schedules, results = run_on_host(model, inputs, words, *options, **named_options)
        for ours in results:
            assert_as_exact_as_eager(ours, model, inputs)
        return [each for each in schedules if each.endswith("for attention")]

    return run


def test_each_spelling_is_one_kernel_and_right(on_host, models, load):
    source = load(models / "attentions.py")
    torch.manual_seed(0)
    inputs = source.get_inputs()
    assert source.Model()(*inputs)[2].isnan().any()
    schedules = on_host(source.Model(), inputs, ["plain", "warps=", "warpgroups="])
    assert len(schedules) == 3 * len(inputs[0])
    assert sum("warpgroups=" in each for each in schedules) >= 5


class Cached(torch.nn.Module):
    """Its queries are the last of the sequence."""

    def forward(self, q, k, v):
        seen = torch.ones(q.shape[2], k.shape[2]).tril(k.shape[2] - q.shape[2]) != 0
        return [scaled_dot_product_attention(q, k, v, seen, enable_gqa=True)]


def test_lengths_may_be_symbols(on_host):
    torch.manual_seed(0)
    inputs = [torch.randn(1, heads, length, 16).half() for heads, length in [(2, 200), (1, 333), (1, 333)]]
    rows, keys = torch.export.Dim("rows", max=700), torch.export.Dim("keys", max=900)
    words = ["warpgroups=3", "paired", "warps=4 block=128"]
    schedules = on_host(Cached(), inputs, words, [{2: rows}, {2: keys}, {2: keys}], (200, 333))
    assert all(word in schedule for word, schedule in zip(words, schedules, strict=True))


class ByHand(torch.nn.Module):
    def forward(self, q, k, v):
        scores = (q @ k.mT / 8).masked_fill(torch.arange(k.shape[1]) > 400, -math.inf)
        return [scores.softmax(-1) @ v]


def test_keys_are_split_and_the_librarys_matmuls_replaced(on_host):
    torch.manual_seed(0)
    inputs = [torch.randn(1, length, 64).bfloat16() for length in (9, 900, 900)]
    (schedule,) = on_host(ByHand(), inputs, ["parts="], library="library")
    assert "parts=" in schedule


def test_float32_keeps_its_digits_whatever_the_values(on_host, models, load):
    source = load(models / "float32_attentions.py")
    torch.manual_seed(0)
    inputs = source.get_inputs()
    schedules = on_host(source.Model(), inputs, ["warps=", "warpgroups="])
    assert len(schedules) == 4
    assert all("split" in each for each in schedules)
    assert sum("warpgroups=" in each for each in schedules) >= 2


class Masked(torch.nn.Module):
    def forward(self, q, k, v, seen, padding):
        if torch.compiler.is_exporting():  # Visiting these would spoil a row, even with a weight of zero.
            v = v.masked_fill(torch.arange(v.shape[2])[:, None] >= 590, math.nan)
        return [scaled_dot_product_attention(q, k, v, mask) for mask in (seen, padding)]


def test_blocks_that_a_mask_in_memory_hides_are_skipped(on_host):
    torch.manual_seed(0)
    q, k, v = (torch.randn(2, 1, length, 8).half() for length in (70, 600, 600))
    seen = torch.ones(70, 600).tril(390).triu(50).bool()
    padding = torch.arange(600) < torch.tensor([0, 300])[:, None, None, None]
    assert len(on_host(Masked(), [q, k, v, seen, padding], ["warps=", "warpgroups="])) == 4


class NotAttention(torch.nn.Module):
    def forward(self, q, k, v):
        weights = (q @ k.mT).softmax(-1)
        over_queries = (k @ q.mT).softmax(0) @ v
        in_float32 = (v.float() @ k.float().mT).softmax(-1) @ v.float()
        return [weights, weights @ v, over_queries, in_float32]


def test_what_only_looks_like_attention_is_left_alone(on_host):
    torch.manual_seed(0)
    assert not on_host(NotAttention(), [torch.randn(8, 8).half() for _ in range(3)], ["plain"])


@pytest.mark.gpu
@pytest.mark.parametrize("file", ["attentions.py", "float32_attentions.py"])
def test_every_candidate_is_right_on_a_gpu(generate, models, file):
    generated = generate(models / file, "--no-library", "--budget", 120, backend="cuda")
    steps = [step for step in generated.report["steps"] if step["schedule"].startswith("attention")]
    assert not [each for step in steps for each in step["candidates"] if "fault" in each]
    model, new, inputs = generated.pair()
    assert len(steps) == len(inputs[0])
    assert_as_exact_as_eager(new(*inputs), model, inputs)
