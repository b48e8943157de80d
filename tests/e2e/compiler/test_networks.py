"""Sequences of launches, time loops and dropout."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.testing import assert_close


def test_a_sequence_follows_its_addresses_sizes_and_threads(generate, models, backend):
    generated = generate(models / "stack.py", "--dynamic", "rows=2..60@x:0", backend=backend)
    assert "@LaunchSequence" in generated.path.read_text()
    model, new, _ = generated.pair()
    inputs = [torch.randn(rows, 50, device=backend) for rows in (37, 37, 37, 2, 60, 37, 5, 9, 37) * 3]
    wanted = list(map(model, inputs))
    assert_close(list(map(new, inputs)), wanted)

    def on_its_own_stream(x):
        with torch.Stream(backend):
            return new(x).cpu()

    with ThreadPoolExecutor(3) as threads:
        results = list(threads.map(on_its_own_stream if backend == "cuda" else new, inputs))
    assert_close(results, wanted, check_device=False)
    if backend == "cuda":
        assert any(generated.module.PROGRAM.kernels[inputs[0].device].graphs.values())


def test_a_recurrent_layer_is_one_loop(generate, models, backend):
    generated = generate(models / "recurrent.py", "--no-library", backend=backend)
    assert sum(step["schedule"].startswith("time loop") for step in generated.report["steps"]) == 7
    model, new, inputs = generated.pair()
    assert_close(new(*inputs), model(*inputs), rtol=3e-3, atol=3e-3)


def test_a_layer_too_wide_for_the_chip_streams_its_weights(generate, models, backend):
    generated = generate(models / "wide_recurrent.py", "--no-library", backend=backend)
    loops = [step["schedule"] for step in generated.report["steps"] if "time loop" in step["schedule"]]
    assert len(loops) == 2 and not any("resident" in each for each in loops)
    model, new, inputs = generated.pair()
    assert_close(new(*inputs), model(*inputs), rtol=3e-3, atol=3e-3)


def test_the_number_of_steps_may_be_free(generate, tmp_path, backend):
    (tmp_path / "model.py").write_text("""import torch
class Model(torch.nn.LSTM):
    def __init__(self):
        super().__init__(6, 19, bidirectional=True, batch_first=True)
    def forward(self, x):
        return super().forward(x)
def get_inputs():
    return [torch.randn(3, 7, 6)]
""")
    options = ["--no-library", "--dynamic", "steps=1..900@x:1"]
    model, new, _ = generate(tmp_path / "model.py", *options, backend=backend).pair()
    for steps in (1, 33):
        x = torch.randn(3, steps, 6, device=backend)
        assert_close(new(x), model(x), rtol=3e-3, atol=3e-3)


@pytest.mark.parametrize("language", ["native", "triton"])
def test_the_parts_of_a_concatenation_are_stored_in_place(fusewright, models, backend, language):
    options = ["--backend", backend if language == "native" else language, "--no-library", "--no-benchmark"]
    sizes = ["--dynamic", "batch=2..6@image:0"] if language == "native" else []
    report = fusewright.json(
        "generate", models / "concatenations.py", "-o", "new.py", "--budget", 0, *options, *sizes
    )
    assert report["passed"]
    last_ops = [[origin["op"] for origin in step["fuses"]] for step in report["steps"]]
    assert not [ops for ops in last_ops if ops[-1] == "cat" and ops.count("convolution") > 1]


def test_a_running_mean_of_zero_is_judged_beside_its_variance(generate, fusewright, models, backend):
    report = generate(models / "zero_means.py", "--mode", "train", backend=backend).report
    assert max(each["eager_error"] for each in report["accuracy"] if each["inputs"] == "given") < 1e-5
    module = fusewright.folder / "out/module.py"
    judged = fusewright.json(
        "evaluate", "kernelbench", "--impl", module, "--reference", models / "zero_means.py"
    )
    assert judged["cases"][0]["eager_error"] < 1e-5


@pytest.mark.gpu
def test_dropout_keeps_what_pytorch_would(generate, models):
    generated = generate(models / "dropouts.py", backend="cuda")
    calls = [step["name"] for step in generated.report["steps"] if step["kind"] != "kernel"]
    assert calls == ["aten.rand_like.default"]
    *both, inputs = generated.pair()
    results = []
    for each in both:
        torch.manual_seed(2**63 + 7)
        results.append([each(*inputs), each(*inputs), torch.rand(3, device="cuda")])
    assert_close(*results)

    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        captured = both[1](*inputs)[1]
    graph.replay()
    kept = captured != 0
    graph.replay()
    assert (kept & (captured != 0)).float().mean().item() == pytest.approx(0.25, abs=0.01)
