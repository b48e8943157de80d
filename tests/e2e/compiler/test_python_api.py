"""`import fusewright`, and the torch.compile back end."""

import fusewright as api
import pytest
import torch
from torch import nn
from torch.testing import assert_close


@pytest.fixture(autouse=True)
def with_this_build(monkeypatch, fusewright):
    monkeypatch.setenv("FUSEWRIGHT_PROGRAM", str(fusewright.path))
    monkeypatch.setenv("XDG_CONFIG_HOME", fusewright.environment["XDG_CONFIG_HOME"])


def test_torch_compile_runs_generated_kernels_on_the_live_weights(backend, recwarn):
    model = nn.Sequential(nn.Linear(8, 6), nn.BatchNorm1d(6), nn.GELU()).to(backend)
    twin = nn.Sequential(nn.Linear(8, 6), nn.BatchNorm1d(6), nn.GELU()).to(backend)
    twin.load_state_dict(model.state_dict())
    compiled = torch.compile(model, backend="fusewright", options={"budget": 0}, fullgraph=True)
    for _ in range(2):
        x = torch.randn(5, 8, device=backend)
        assert_close(compiled(x), twin(x))
        assert_close(model.state_dict(), twin.state_dict())
        for each in (model, twin):
            each[0].weight.mul_(2)
    with torch.profiler.profile() as profile:
        compiled(x)
    assert not [event.name for event in profile.events() if "gelu" in event.name and "aten" in event.name]
    assert not [each for each in recwarn if "Fusewright" in str(each.message)]


def test_a_file_is_generated_loaded_and_judged(tmp_path):
    model = tmp_path / "model.py"
    model.write_text("""
import torch
class Model(torch.nn.Module):
    def forward(self, x):
        return x.cumsum(1).tanh()
def get_inputs():
    return [torch.randn(8, 300)]
""")
    generated = api.generate(model, output=tmp_path / "new.py", budget=0, benchmark=False, library=False)
    x = torch.randn(8, 300, device=generated.report["hardware"]["device"])
    assert_close(generated.load()(x), x.cumsum(1).tanh())
    assert api.evaluate(generated.path, model).passed


def test_bad_input_raises_the_programs_own_message(tmp_path):
    with pytest.raises(api.FusewrightError, match=r"^\S*missing.py does not exist") as raised:
        api.generate(tmp_path / "missing.py", output=tmp_path / "new.py")
    assert raised.value.status == 2
