import json
from xml.etree import ElementTree

MODEL = """
    import torch

    class {name}(torch.nn.Module):
        def forward(self, x):
            return {body}

    def get_inputs():
        return [torch.rand(32, 32)]
"""


def test_a_suite_counts_failures_sets_weak_problems_apart_and_resumes(judge, fusewright):
    for name, body in (("1_product", "x @ x"), ("2_relu", "x.relu()"), ("10_unsolved", "x @ x.T")):
        judge.write(f"problems/level1/{name}.py", MODEL.format(name="Model", body=body))
    judge.write("problems/helpers.py", "")
    judge.write("solutions/1_product.py", MODEL.format(name="ModelNew", body="(x.T @ x.T).T"))
    command = ["suite", "problems", "--solutions", "solutions", "--output", "out"]

    report = fusewright.json(*command, status=1)
    assert [(one["id"], one["verdict"]) for one in report["problems"]] == [
        ("level1/1_product", "passed"),
        ("level1/2_relu", "missing"),
        ("level1/10_unsolved", "missing"),
    ]
    assert report["set_apart"] == ["level1/2_relu"]
    assert [(one["class"], one["share_right"]) for one in report["classes"]] == [("level1 matmul", 0.5)]
    assert report["problems"][0]["compile_us"] > 0
    out = fusewright.folder / "out"
    assert json.loads((out / "suite.json").read_text()) == report
    assert len(ElementTree.parse(out / "fast_p.svg").findall("{*}polyline")) == 3

    (out / "results/level1/2_relu.json").write_text('{"cut off')
    resumed = fusewright.json(*command, "--resume", status=1)
    assert (resumed["judged_now"], resumed["problems"]) == (1, report["problems"])

    first = out / "results/level1/1_product.json"
    first.write_text(json.dumps(json.loads(first.read_text()) | {"device_name": "another card"}))
    assert "another card" in fusewright(*command, "--resume", status=2).stderr


def test_without_solutions_a_module_is_generated(judge, fusewright):
    problem = judge.write("mine/affine.py", MODEL.format(name="Model", body="(x * 3 + 1).sum(1)"))
    options = ["--budget", 0, "--backend", "cpu", "--precision", "ieee", "--no-library", "--cudnn-benchmark"]
    table = fusewright("suite", problem, "--output", "out", *options).stdout
    assert "mine/affine  passed" in table and "1 of 1 (100%)" in table and "(with cudnn.benchmark)" in table
    assert json.loads((fusewright.folder / "out/modules/mine/affine.json").read_text())["precision"] == "ieee"
    assert "class ModelNew" in (fusewright.folder / "out/modules/mine/affine.py").read_text()


def test_only_a_convolution_is_timed_again_with_cudnn_benchmark(judge, fusewright):
    for name, body in {"plain": "x * 3", "window": "torch.conv1d(x[None], x[None, :, :3])"}.items():
        judge.write(f"mine/{name}.py", MODEL.format(name="Model", body=body))
    options = ["--budget", 0, "--backend", "cpu", "--no-defense", "--cudnn-benchmark"]
    plain, window = fusewright.json("suite", "mine", "--output", "out", *options)["problems"]
    assert plain["cudnn_benchmark_us"] is None and window["cudnn_benchmark_us"] > 0
    assert plain["speedup"]["with_cudnn_benchmark"] == plain["speedup"]["faster"]
    assert window["speedup"]["with_cudnn_benchmark"]["ratio"] <= window["speedup"]["faster"]["ratio"]
