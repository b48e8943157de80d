"""What a generated module promises to the code that uses it."""

import copy
import io
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

pytestmark = pytest.mark.xdist_group("module")


@pytest.fixture(scope="module")
def generated(generate_once, backend):
    return generate_once(
        Path(__file__).parent / "models/gated.py", "--benchmark", "--budget", 3, backend=backend
    )


def agree(model, new, inputs):
    assert_close(new(*inputs), model(*inputs), rtol=1e-4, atol=1e-4)


def test_the_report_proves_and_times_it(generated):
    report = generated.report
    assert report["schema_version"] == 1
    assert {check["inputs"] for check in report["accuracy"]} == {"given", "signed", "large", "offset"}
    assert all(check["error"] <= check["allowed_error"] for check in report["accuracy"])
    assert all(report["timing"][name]["median_us"] > 0 for name in ("module", "eager", "torch_compile"))
    assert report["roofline"]["floor_us"] > 0
    assert any("4-bit integer weights" in each["rewrite"] for each in report["rewrites"])
    assert any("codes.float()" in origin["source"] for step in report["steps"] for origin in step["fuses"])
    assert "torch.compile" in generated.summary


def test_it_is_built_like_the_model(generated):
    model, new, inputs = generated.pair()
    assert_close(new.state_dict(), model.state_dict(), rtol=0, atol=0)
    agree(model, new, inputs)


def test_it_follows_its_weights(generated):
    model, new, inputs = generated.pair()
    new(*inputs)
    model.load_state_dict({name: tensor.roll(1) for name, tensor in model.state_dict().items()})
    new.load_state_dict(model.state_dict())
    agree(model, new, inputs)
    for each in (model, new):
        each.packed.bitwise_not_()
    agree(model, new, inputs)
    for each in (model, new):
        each.scales = torch.nn.Parameter(each.scales * 2)
    agree(model, new, inputs)
    for each in (model, new):
        each.packed.data.add_(1)
    new.refresh()
    agree(model, new, inputs)


def test_freezing_releases_the_repacked_weights(generated):
    model, new, inputs = generated.pair()
    new.freeze()
    assert new.packed.numel() == 0
    agree(model, new, inputs)
    with pytest.raises(RuntimeError, match="frozen"):
        new.refresh()


def test_copies_are_independent(generated):
    model, new, inputs = generated.pair()
    saved = io.BytesIO()
    torch.save(new, saved)
    twins = [copy.deepcopy(new), torch.load(io.BytesIO(saved.getvalue()), weights_only=False)]
    new.packed.zero_()
    for twin in twins:
        agree(model, twin, inputs)


def test_it_takes_strided_and_unaligned_inputs_in_inference_mode(generated):
    with torch.inference_mode():
        model, new, (x, extras, gain) = generated.pair()
        shift = torch.randn(49, device=x.device)[1:]
        agree(model, new, [x.t().contiguous().t(), {"shift": shift}, gain])
        agree(model, new, [x[:1].expand(2, 64), extras, gain])


def test_what_it_was_not_made_for_is_named(generated):
    _, new, (x, extras, gain) = generated.pair()
    for call, message in [
        (lambda: new(x[:1], extras, gain), r"\(2, 64\).*\(1, 64\)"),
        (lambda: new(x.half(), extras, gain), "float32.*float16"),
        (lambda: new(x, {"shift": extras["shift"].to("meta")}, gain), f"{generated.device}.*meta"),
        (lambda: new(x, extras, 3.0), "2.0.*3.0"),
        (lambda: generated.module.ModelNew(64, epsilon=0.1), "1e-05.*0.1"),
        (lambda: copy.deepcopy(new).double()(x, extras, gain), "float32.*float64"),
        (lambda: new.train()(x, extras, gain), "eval mode.*train mode"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("compiles", [False, True])
def test_backward_raises(generated, compiles):
    model, new, inputs = generated.pair()
    run = torch.compile(new, fullgraph=True, backend="aot_eager") if compiles else new
    with torch.enable_grad():
        result = run(*inputs)["y"]
        assert_close(result, model(*inputs)["y"], rtol=1e-4, atol=1e-4)
        with pytest.raises(RuntimeError, match="no backward pass"):
            result.sum().backward()


def test_it_works_inside_torch_compile(generated):
    model, new, (x, extras, gain) = generated.pair()
    compiled = torch.compile(lambda x: new(x + 1, extras, gain)["y"] * 2, fullgraph=True)
    for _ in range(2):
        assert_close(compiled(x), model(x + 1, extras, gain)["y"] * 2, rtol=1e-4, atol=1e-4)
        for each in (model, new):
            each.packed.bitwise_not_()


def test_it_needs_neither_fusewright_nor_the_model_file(generated, tmp_path):
    script = f"""
import sys, torch
sys.modules["fusewright"] = None
sys.addaudithook(lambda event, arguments: event == "open" and "gated.py" in str(arguments[0]) and sys.exit(9))
import module
with torch.device("{generated.device}"):
    print(module.ModelNew(64).eval()(torch.ones(2, 64), {{"shift": torch.ones(48)}}, 2.0)["y"].shape)
"""
    (tmp_path / "module.py").write_text(generated.path.read_text())
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert "[2, 48]" in result.stdout, result.stderr


@pytest.mark.gpu
def test_a_cuda_graph_replays_it_with_new_inputs_and_weights(generated):
    if generated.device != "cuda":
        pytest.skip("only CUDA has graphs")
    model, new, inputs = generated.pair()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = new(*inputs)
    inputs[0].normal_()
    model.packed.bitwise_not_()
    new.load_state_dict(model.state_dict())
    graph.replay()
    assert_close(captured, model(*inputs), rtol=1e-4, atol=1e-4)


def test_a_package_installed_on_the_search_path_is_not_embedded(fusewright):
    packages = fusewright.folder / "packages"
    (packages / "scales-1.0.dist-info").mkdir(parents=True)
    (packages / "scales-1.0.dist-info/RECORD").write_text("scales.py,,\n")
    (packages / "scales.py").write_text("SCALE = 3  # from the package\n")
    (packages / "shifts.py").write_text("SHIFT = 1  # from the user\n")
    (fusewright.folder / "model.py").write_text("""import scales, shifts, torch
class Model(torch.nn.Module):
    def forward(self, x):
        return x * scales.SCALE + shifts.SHIFT
def get_inputs():
    return [torch.randn(8)]
""")
    options = ["--backend", "cpu", "--budget", 0, "--no-benchmark", "-o", "module.py"]
    fusewright("generate", "model.py", *options, environment={"PYTHONPATH": str(packages)})
    source = (fusewright.folder / "module.py").read_text()
    assert "from the user" in source and "from the package" not in source
