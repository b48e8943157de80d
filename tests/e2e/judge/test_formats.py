import pytest

WITHOUT_A_GPU = {"CUDA_VISIBLE_DEVICES": ""}


@pytest.mark.parametrize("language", ["triton", "cuda"])
def test_a_template_passes_as_written(judge, fusewright, language):
    fusewright("evaluate", "make-template", "my kernel", "--language", language)
    run = fusewright(
        "evaluate", "gpumode", "-i", "my kernel/kernel.py", "--test-cases", "my kernel/test_cases.json"
    )
    assert run.stdout.startswith("PASSED\n  ragged: passed, max_diff=0.0e+00")
    assert "Isolation: " in run.stdout


def test_a_template_overwrites_nothing_without_force(judge, fusewright):
    mine = judge.write("reference.py", "mine")
    assert "--force" in fusewright("evaluate", "make-template", status=2).stderr
    assert mine.read_text() == "mine" and not (mine.parent / "kernel.py").exists()
    fusewright("evaluate", "make-template", "--force")
    assert "def benchmark(" in (mine.parent / "kernel.py").read_text()


def test_triton_written_for_a_gpu_runs_untimed_in_the_interpreter(judge):
    judge.write("reference.py", "def ref_kernel(x):\n    return x * x\n")
    source = """
        import triton
        import triton.language as tl

        @triton.autotune([triton.Config({"BLOCK": 64}), triton.Config({"BLOCK": 128})], key=["n"])
        @triton.jit
        def square(x, out, n, BLOCK: tl.constexpr):
            at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            value = tl.load(x + at, at < n)
            tl.store(out + at, value * value, at < n)

        def custom_kernel(x):
            assert x.is_cuda
            out = torch.empty(x.shape, dtype=x.dtype, device="cuda")
            square[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](x, out, x.numel())
            return out
    """
    cases = [{"inputs": {"x": {"shape": [100], "dtype": dtype}}} for dtype in ("half", "bf16")]
    options = ["--test-cases", judge.write("cases.json", cases)]
    report = judge.gpumode(judge.write("kernel.py", source), *options, environment=WITHOUT_A_GPU)
    assert [case["interpreted"] for case in report["cases"]] == [["square"], ["square"]]


def test_a_competition_folder(judge):
    task = """
        files:
          - {"name": "submission.py", "source": "@SUBMISSION@"}
          - {"name": "task.py", "source": "task.py"}
          - {"name": "utils.py", "source": "../shared_utils.py"}
          - {"name": "reference.py", "source": "reference.py"}
        tests:
          - {"size": 40, "slack": 1.0, "seed": 1}
          - {"size": 41, "slack": 1.0e-9, "seed": 2}
        benchmarks:
          - {"size": 4000, "slack": 1.0, "seed": 3}
    """
    reference = """
        from dataclasses import dataclass
        from utils import complaint

        @dataclass
        class Settings:
            slack: float
            scale: torch.Tensor

        def generate_input(size, slack, seed):
            generator = torch.Generator(device="cuda").manual_seed(seed)
            x, scale = torch.randn(2, size, device="cuda", generator=generator)
            return Settings(slack, scale), x, torch.empty(size, device="cuda")

        def ref_kernel(data):
            return data[0].scale * data[1]

        def check_implementation(data, output):
            return complaint(output, ref_kernel(data), data[0].slack)
    """
    submission = """
        from task import input_t

        def custom_kernel(data: input_t):
            settings, x, output = data
            return output.copy_((settings.scale * x).half())
    """
    judge.write("contest/scale/task.yml", task)
    judge.write("contest/scale/task.py", "input_t = tuple\n")
    judge.write("contest/scale/reference.py", reference)
    utils = """
        def complaint(a, b, slack):
            return "" if (a - b).abs().max() <= slack * b.abs().max() / 100 else "too far"
    """
    judge.write("contest/shared_utils.py", utils)
    report = judge.gpumode(
        judge.write("mine/kernel.py", submission), "--reference", "contest/scale", status=1
    )
    assert [(case["name"], case["verdict"]) for case in report["cases"]] == [
        ("size=40 slack=1.0 seed=1", "passed"),
        ("size=41 slack=1e-09 seed=2", "wrong"),
    ]
    assert report["message"].startswith("too far")


def test_without_a_gpu_a_cuda_file_is_compiled_but_not_judged(judge, fusewright):
    reference = judge.write("reference.py", "def ref_kernel(x):\n    return x * 2\n")
    kernel = judge.fixtures / "gpu/double.cu"
    run = fusewright(
        "evaluate", "gpumode", "-i", kernel, "--reference", reference, status=3, environment=WITHOUT_A_GPU
    )
    assert "NOT JUDGED HERE" in run.stderr and "it compiles" in run.stderr


def test_bad_input_is_named_with_its_place(judge, fusewright):
    kernel = judge.write("kernel.py", "custom_kernel = print")
    assert "--reference" in fusewright("evaluate", "gpumode", "-i", kernel, status=2).stderr
    judge.write("reference.py", "def ref_kernel(x): ...\ndef generate_input(size, seed): ...\n")
    judge.write("cases.json", [{"sise": 3}])
    message = fusewright("evaluate", "gpumode", "-i", kernel, "--test-cases", "cases.json", status=2).stderr
    assert "cases.json: [0]: unknown key 'sise'" in message
