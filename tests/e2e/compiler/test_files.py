"""Model files and archives as people have them, good and bad."""

import json
import signal
import subprocess
import time
import zipfile
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

SOFTMAX = """import torch
class Model(torch.nn.Module):
    def forward(self, x):
        return (x * 2).softmax(-1)
def get_fwd_args():
    return [torch.randn(8, 100)]
"""


def test_export_then_generate_gives_the_same_module(fusewright, load, tmp_path):
    folder = tmp_path / "mes modèles"
    (folder / "parts").mkdir(parents=True)
    (folder / "parts" / "layers.py").write_text(
        "import torch\ndef layer():\n    '''\\n \"\"\" é'''\n    return torch.nn.LayerNorm(20)\n"
    )
    source = """from parts.layers import layer
import torch
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.gain = layer(), torch.randn(20)
    def forward(self, x):
        return self.norm(x) * self.gain + torch.tensor([1.0, 2.0])[:, None]  # ''' \"\"\" */ \\
def get_inputs():
    return [torch.randn(2, 20)]
"""
    model = folder / "modèle 1.py"
    model.write_bytes(b"\xef\xbb\xbf" + source.replace("\n", "\r\n").encode())
    options = ["--backend", "cpu", "--no-benchmark", "--tuning", "tuning.json"]
    first = fusewright.json("generate", model, "--output", "direct.py", *options)
    fusewright("export", model, "--output", "model.pt2")
    assert torch.export.load(tmp_path / "model.pt2").module()(torch.ones(2, 20)).shape == (2, 20)

    model.rename(folder / "gone")
    (folder / "parts").rename(folder / "gone too")
    elsewhere = {"XDG_CACHE_HOME": str(tmp_path / "another machine")}
    second = fusewright.json(
        "generate", "model.pt2", "--output", "exported.py", *options, environment=elsewhere
    )
    assert (tmp_path / "exported.py").read_text() == (tmp_path / "direct.py").read_text()
    assert [step["tuning"] for step in first["steps"] + second["steps"]] == ["measured", "reused"]
    assert load(tmp_path / "exported.py").ModelNew()(torch.ones(2, 20)).shape == (2, 20)


def test_a_second_run_reuses_its_tuning(fusewright, tmp_path):
    (tmp_path / "model.py").write_text(SOFTMAX)
    (tmp_path / "options.toml").write_text('output = "module.py"\nbenchmark = false\n')
    runs = [fusewright.json("generate", "model.py", "--config", "options.toml")["steps"] for _ in range(2)]
    assert [(len(steps), steps[0]["tuning"]) for steps in runs] == [(1, "measured"), (1, "reused")]


def test_an_archive_made_elsewhere(generate, tmp_path):
    model = torch.nn.Sequential(torch.nn.Linear(16, 8), torch.nn.BatchNorm1d(8), torch.nn.SiLU()).eval()
    x = torch.randn(3, 16)
    torch.export.save(torch.export.export(model, (x,)), tmp_path / "foreign.pt2")
    generated = generate(tmp_path / "foreign.pt2", "--benchmark")
    assert generated.report["timing"]["baseline"] == "exported program"
    new = generated.module.ModelNew()
    assert new.state_dict().keys() == model.state_dict().keys()
    assert_close(new(x), model(x))


def refused(fusewright, model, *options):
    output = fusewright.folder / "module.py"
    output.write_text("precious")
    message = fusewright("generate", model, "--output", output, "--no-benchmark", *options, status=2).stderr
    assert output.read_text() == "precious"
    assert "_host" not in message
    return message


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (("(x * 2)", "(x @ x)"), ["model.py:4", "Model.forward raised"]),
        (("(x * 2)", "(x if x.sum() > 0 else -x)"), ["model.py:4", "cannot be traced", "torch.where"]),
        (("get_fwd_args", "make"), ["neither get_inputs() nor get_fwd_args()"]),
        (("(x * 2)", "(x * 2"), ["SyntaxError", "model.py:4"]),
        (
            ("return (x * 2)", "y = torch.fft.fft(x).abs()\n        return y.nonzero().float()"),
            ["model.py:4", "model.py:5"],
        ),
    ],
)
def test_a_bad_model_gets_one_clear_message(fusewright, tmp_path, change, expected):
    (tmp_path / "model.py").write_text(SOFTMAX.replace(*change))
    message = refused(fusewright, "model.py")
    assert all(part in message for part in expected), message


def test_memory_that_runs_out_is_the_machines_fault(fusewright, tmp_path):
    (tmp_path / "model.py").write_text(f"{SOFTMAX}\n\ndef get_inputs():\n    return [torch.empty(2**58)]\n")
    message = fusewright("generate", "model.py", "--output", "module.py", status=3).stderr
    assert "can't allocate memory" in message and "please report" not in message


def test_without_the_library_every_unsupported_operator_is_listed(fusewright, tmp_path):
    (tmp_path / "model.py").write_text(
        SOFTMAX.replace("return (x * 2)", "y = torch.digamma(x)\n        return y.erfinv()")
    )
    message = refused(fusewright, "model.py", "--no-library")
    assert all(part in message for part in ("aten.digamma", "model.py:4", "aten.erfinv", "model.py:5"))


def test_bad_archives(fusewright, tmp_path):
    torch.export.save(torch.export.export(torch.nn.ReLU(), (torch.ones(3),)), tmp_path / "good.pt2")
    whole = (tmp_path / "good.pt2").read_bytes()
    (tmp_path / "cut.pt2").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "text.pt2").write_text("hello")
    torch.save({"weight": torch.ones(3)}, tmp_path / "checkpoint.pt2")
    with (
        zipfile.ZipFile(tmp_path / "good.pt2") as good,
        zipfile.ZipFile(tmp_path / "newer.pt2", "w") as newer,
    ):
        for name in good.namelist():
            contents = good.read(name)
            if name.endswith("models/model.json"):
                contents = json.dumps(json.loads(contents) | {"schema_version": {"major": 99, "minor": 0}})
            newer.writestr(name, contents)
    expected = {
        "cut": "truncated",
        "text": "not a zip",
        "checkpoint": "not an exported program",
        "newer": "newer",
        "absent": "does not exist",
    }
    for name, cause in expected.items():
        assert cause in refused(fusewright, f"{name}.pt2")


def test_bad_options_are_refused_before_any_work(fusewright, tmp_path):
    (tmp_path / "model.py").write_text(SOFTMAX)
    (tmp_path / "notes.json").write_text('{"mine": 1}')
    assert "model.py" in fusewright("generate", "model.py", "--output", "model.py/module.py", status=2).stderr
    assert "overwritten" in fusewright("generate", "model.py", "--output", "model.py", status=2).stderr
    assert "not a tuning file" in refused(fusewright, "model.py", "--tuning", "notes.json")
    assert "NAME=MIN..MAX" in refused(fusewright, "model.py", "--dynamic", "batch")
    assert (tmp_path / "model.py").read_text() == SOFTMAX


def test_a_wrong_module_is_not_written(fusewright, tmp_path):
    # What is traced here is not what runs.
    (tmp_path / "model.py").write_text(
        SOFTMAX.replace("x * 2", "x * (2 if torch.compiler.is_exporting() else 2.01)")
    )
    result = fusewright(
        "generate", "model.py", "--output", "module.py", "--no-benchmark", "--budget", 0, status=1
    )
    assert "WRONG" in result.stdout
    assert not (tmp_path / "module.py").exists()


def test_an_interrupt_leaves_nothing_behind(fusewright, tmp_path):
    (tmp_path / "model.py").write_text(
        "import os, pathlib, time\npathlib.Path(f'{os.getpid()}.pid').touch()\ntime.sleep(600)\n"
    )
    (tmp_path / "scratch").mkdir()
    command = [fusewright.path, "generate", "model.py", "--output", "module.py"]
    environment = fusewright.environment | {"TMPDIR": str(tmp_path / "scratch")}
    process = subprocess.Popen(command, cwd=tmp_path, env=environment)
    while len(children := list(tmp_path.glob("*.pid"))) < 2:
        assert process.poll() is None
        time.sleep(0.1)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) != 0

    def is_running(child):
        status = Path(f"/proc/{child.stem}/stat")
        return status.exists() and ") Z " not in status.read_text()

    deadline = time.monotonic() + 30
    while any(map(is_running, children)) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not any(map(is_running, children))
    assert not list(tmp_path.glob("scratch/fusewright*"))
    assert not (tmp_path / "module.py").exists()


def test_the_manual_lists_the_operators(fusewright):
    assert fusewright("operators").stdout == (Path(__file__).parents[3] / "docs/operators.md").read_text()
