"""PyTorch's own samples for each supported operator, many to a model, with eager as the oracle.

OPINFO_SAMPLES, OPINFO_SEED and OPINFO_DTYPE widen the search, and OPINFO_ONLY narrows it to some names.
"""

import os
import random
import re
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

NAMES = (Path(__file__).parent / "opinfo_names.txt").read_text().split()
SAMPLES = int(os.environ.get("OPINFO_SAMPLES", "1"))
SEED = int(os.environ.get("OPINFO_SEED", "0"))
DTYPE = getattr(torch, os.environ.get("OPINFO_DTYPE", "float32"))
PARTS = 2
pytestmark = pytest.mark.filterwarnings("ignore")


class Sample(torch.nn.Module):
    """Holds its tensors as buffers, so that `generate` tries no other values on them."""

    def __init__(self, op, sample):
        super().__init__()
        self.op, self.label = op.op, f"{op.full_name}: {sample.summary()}"
        self.leaves, self.nesting = tree_flatten((sample.input, sample.args, sample.kwargs))
        for place, leaf in enumerate(self.leaves):
            if isinstance(leaf, torch.Tensor):
                self.register_buffer(f"leaf{place}", leaf.clone(memory_format=torch.contiguous_format))
                self.leaves[place] = None

    def forward(self, always):
        leaves = [getattr(self, f"leaf{place}", leaf) for place, leaf in enumerate(self.leaves)]
        # What depends on weights alone would be computed by other means, once.
        leaves = [
            each.where(always, each.new_zeros(())) if torch.is_tensor(each) else each for each in leaves
        ]
        first, arguments, keywords = tree_unflatten(leaves, self.nesting)
        return tree_leaves(self.op(first, *arguments, **keywords))


class Samples(torch.nn.ModuleList):
    def forward(self, always):
        return [sample(always) for sample in self]


def stays_a_call(name, sample):
    return (
        sample.kwargs.get("max_norm")
        or sample.kwargs.get("dropout_p")
        or sample.kwargs.get("reduce") == "multiply"
        or (name == "index_put" and sample.args[0][0].dtype == torch.bool)
    )


def chosen_samples(names):
    from torch.testing._internal.common_methods_invocations import op_db

    for op in (op for op in op_db if op.full_name in names):
        dtype = next((each for each in (DTYPE, torch.int64) if op.supports_dtype(each, "cpu")), None)
        samples = op.sample_inputs("cpu", dtype) if dtype else []
        samples = [each for each in samples if not stays_a_call(op.full_name, each)]
        chosen = random.Random(f"{SEED} {op.full_name}").sample(samples, min(SAMPLES, len(samples)))
        yield from (Sample(op, each) for each in chosen)


@pytest.mark.parametrize("part", range(PARTS))
def test_samples_agree_with_eager(generate, tmp_path, part):
    names = [name for name in NAMES[part::PARTS] if re.search(os.environ.get("OPINFO_ONLY", ""), name)]
    model, always = Samples(chosen_samples(names)), torch.tensor(True)
    assert len(model) >= 0.9 * len(names)
    torch.export.save(torch.export.export(model, (always,)), tmp_path / "samples.pt2")
    generated = generate(tmp_path / "samples.pt2", "--no-library")
    tolerance = {"rtol": 2e-2, "atol": 2e-2} if DTYPE.itemsize == 2 else {"rtol": 1e-4, "atol": 1e-4}
    for sample, ours in zip(model, generated.module.ModelNew()(always), strict=True):
        assert_close(ours, sample(always), equal_nan=True, msg=sample.label.__add__, **tolerance)
