"""A compiler that fails on some of the kernels that it is given."""

from torch.testing import assert_close

EQUAL_LAYERS = """import torch
class Model(torch.nn.Module):
    def forward(self, x, first, second):
        return (x @ first).relu(), (x @ second).relu()
def get_inputs():
    return [torch.randn({rows}, 83), torch.randn(83, 83), torch.randn(83, 83)]
"""


def test_a_refused_guess_gives_way_to_the_next_candidate(generate, refuse_kernels_with, tmp_path):
    (tmp_path / "model.py").write_text(EQUAL_LAYERS.format(rows=71))
    refuse_kernels_with("MatrixTiling<float")
    generated = generate(tmp_path / "model.py", "--no-library")
    assert len(generated.report["steps"]) == 2
    for step in generated.report["steps"]:
        assert not step["schedule"].startswith("matrix")
        assert step["candidates"][0]["candidate"].startswith("matrix")
        assert all("internal compiler error" in each["fault"] for each in step["candidates"])
    model, new, inputs = generated.pair()
    assert_close(new(*inputs), model(*inputs), rtol=1e-4, atol=1e-3)


def test_no_module_is_written_if_every_candidate_is_refused(fusewright, refuse_kernels_with, tmp_path):
    (tmp_path / "model.py").write_text(EQUAL_LAYERS.format(rows=73))
    refuse_kernels_with("mm_relu_k")
    options = ("--backend", "cpu", "--budget", 0, "--no-benchmark", "--no-library")
    result = fusewright("generate", "model.py", "--output", "module.py", *options, status=3)
    assert "internal compiler error" in result.stderr
    assert not (tmp_path / "module.py").exists()
