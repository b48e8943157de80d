"""Tensors of which a model changes a small part, as it does a KV cache."""

from pathlib import Path

import pytest
import torch
from torch.testing import assert_close


@pytest.fixture(scope="module")
def generated(generate_once, backend):
    model = Path(__file__).parent / "models/caches.py"
    return generate_once(model, "--no-library", "--dynamic", "length=1..9@x:1,places:0", backend=backend)


def assert_same_effects(model, new, inputs, call=None):
    theirs = [each.clone() for each in inputs]
    for _ in range(3):
        assert_close((new if call is None else call)(*inputs), model(*theirs), rtol=1e-3, atol=1e-3)
        assert_close(inputs, theirs)
        assert_close(new.state_dict(), model.state_dict(), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("places", [[0], [49, 21, 3], [8, 7, 6, 5, 4, 3, 2, 1, 0]])
def test_they_change_as_in_eager(generated, places):
    model, new, (x, _, *tables) = generated.pair()
    places = torch.tensor(places, device=x.device)
    assert_same_effects(model, new, [torch.randn(1, len(places), 32, device=x.device), places, *tables])


def test_they_may_be_strided(generated):
    model, new, inputs = generated.pair()
    assert_same_effects(model, new, [each.mT.contiguous().mT if each.ndim > 1 else each for each in inputs])


def test_they_change_inside_torch_compile(generated):
    model, new, inputs = generated.pair()
    assert_same_effects(model, new, inputs, torch.compile(new, fullgraph=True, backend="aot_eager"))


def test_the_last_of_equal_places_wins_and_none_is_outside(generated):
    model, new, (x, places, values, *tables) = generated.pair()
    guarded = torch.zeros(3, *values.shape[1:], dtype=values.dtype, device=x.device)
    new(x, places.new_tensor([4, 10**9, 4]), guarded[1:2], *tables)
    v = model.project(x)[0, :, 32:].view(3, 2, 16).half()
    assert_close(guarded[1, :, 4], v[2])
    assert_close(guarded[1, :, -1], v[1])
    assert guarded.count_nonzero() == 2 * v[0].numel()


def test_they_may_be_neighbours_but_may_not_overlap(generated):
    model, new, (x, places, values, summed, _, _, returned) = generated.pair()
    both = torch.randn(100, 32, device=x.device)
    assert_same_effects(model, new, [x, places, values, summed, both[:50], both[50:], returned])
    before = both.clone()
    with pytest.raises(ValueError, match="shifted and read_later"):
        new(x, places, values, summed, both[:50], both[49:99], returned)
    assert torch.equal(both, before)


def test_only_the_changed_part_is_visited(generate, tmp_path, backend):
    (tmp_path / "model.py").write_text("""
import torch
class Model(torch.nn.Module):
    def forward(self, cache, place, row):
        cache[1][:, place] = row
        return row + 1
def get_inputs():
    return [torch.randn(2, 4, 5000, 32), torch.tensor([17]), torch.randn(4, 1, 32)]
""")
    generated = generate(tmp_path / "model.py", backend=backend)
    _, new, (cache, place, row) = generated.pair()
    with torch.profiler.profile(profile_memory=True) as profile:
        new(cache, place, row)
    largest = max(max(each.cpu_memory_usage, each.device_memory_usage) for each in profile.events())
    assert 0 < largest < cache.nbytes / 100
    assert_close(cache[1, :, 17:18], row)


def test_triton_changes_them_too(fusewright, models):
    options = ["--backend", "triton", "--no-library", "--no-benchmark", "--budget", 0, "-o", "module.py"]
    assert fusewright.json("generate", models / "caches.py", *options)["passed"]
    assert "overwritten=[]" not in (fusewright.folder / "module.py").read_text()
