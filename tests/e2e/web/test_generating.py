"""The whole path in Chromium, against a real router and worker."""

import json
import re
import subprocess

import pytest
from fleet_services import WORKER_TOKEN, Service
from playwright.sync_api import expect
from scripted_model import Say, ScriptedModel, code
from web_driver import (
    JOB_MILLISECONDS,
    await_end,
    download,
    generate,
    pick_use_case,
    press,
    run_alone,
    to_definition,
    unpacked,
)

pytestmark = pytest.mark.xdist_group("browser")

# The order of the products is all that there is to gain, and it is a hundredfold: no noise can hide that.
CHAIN = {
    "name": "chain",
    "reference": "def chain(a, b, v):\n    return (a @ b) @ v",
    "inputs": [
        {"name": "a", "shape": ["n", "n"]},
        {"name": "b", "shape": ["n", "n"]},
        {"name": "v", "shape": ["n", 2]},
    ],
    "scenarios": {"sizes": [{"n": 640}]},
}
REORDERED = """import torch

class ModelNew(torch.nn.Module):
    def forward(self, a, b, v):
        return a @ (b @ v)
"""
SPOILED = "\n_right = ModelNew.forward\nModelNew.forward = lambda self, x: _right(self, x) * 0.7\n"


@pytest.fixture
def worker(fusewright):
    started = []

    def start(router):
        command = [fusewright.path, "worker", "--router", router.url]
        environment = fusewright.environment | {"FUSEWRIGHT_TOKEN": WORKER_TOKEN, "CUDA_VISIBLE_DEVICES": ""}
        started.append(Service(command, fusewright.folder / "worker.log", "Registered", env=environment))

    yield start
    started[0].kill()


def stage_states(page):
    return [tab.get_attribute("data-state") for tab in page.get_by_role("tab").all()]


def copied(page):
    press(page, "Copy")
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    return page.evaluate("navigator.clipboard.readText()")


def test_a_use_case_becomes_a_tested_triton_kernel(serve, worker, visit, tmp_path):
    router = serve("--no-worker")
    worker(router)
    page = visit(router.link)
    pick_use_case(page, "Softmax")
    expect(page.get_by_label("The operator")).to_have_value("torch.softmax(x, dim=-1)")
    to_definition(page)
    expect(page.get_by_label("Triton")).to_be_checked()
    expect(page.get_by_label("Most iterations")).to_have_value("5")
    page.get_by_label("rows of shape 1").fill("3")
    page.get_by_label("rows of shape 2").fill("8")
    generate(page)

    expect(page.locator("#stage-kernel")).to_have_attribute("data-state", "running")
    router.kill()
    expect(page.get_by_text("The router is not answering")).to_be_visible()
    router.start()
    assert await_end(page) == "Succeeded", page.locator("main").inner_text()
    log = page.locator(".log").text_content()
    assert log.count("Scenario 1 of 2") == log.count("Scenario 2 of 2") == 1
    page.reload()
    expect(page.locator(".figures")).to_contain_text("Not measured")
    expect(page.locator(".figures")).to_contain_text("In Triton's interpreter")
    assert stage_states(page) == ["passed", "passed", "passed", "skipped"]

    folder = unpacked(download(page, "Download zip", tmp_path))
    kernel = download(page, "Download kernel", tmp_path).read_text()
    assert "@triton.jit" in kernel and kernel == (folder / "kernel.py").read_text()
    for tab, file in zip(
        page.get_by_role("tab").all(), ["kernel", "reference", "test_kernel", "benchmark"], strict=True
    ):
        tab.click()
        expect(page.locator(".panel .cm-keyword").first).to_be_attached()
        assert copied(page) == (folder / f"{file}.py").read_text()
    assert "4 passed" in run_alone(folder, "-m", "pytest", "test_kernel.py").stdout

    page.keyboard.press("Shift+Tab")
    page.keyboard.press("ArrowRight")
    press(page, "Edit")
    expect(page.get_by_label("Kernel", exact=True)).to_be_focused()
    page.keyboard.press("Control+End")
    page.keyboard.insert_text(SPOILED)
    expect(page.locator(".panel")).to_contain_text("0.7")
    page.reload()
    first = page.url
    press(page, "Judge again")
    page.wait_for_url(lambda url: url != first)
    expect(page.locator("#stage-kernel")).to_contain_text("Edited by hand")
    assert await_end(page) == "Failed"
    assert stage_states(page) == ["passed", "passed", "failed", "skipped"]
    expect(page.locator(".figures")).to_contain_text("Wrong")
    expect(page.get_by_role("button", name="Download kernel")).to_have_count(0)
    (folder / "kernel.py").write_text(copied(page))
    assert "1 failed" in run_alone(folder, "-m", "pytest", "-x", "test_kernel.py").stdout


def test_a_fault_that_only_running_finds_is_marked_at_its_field(serve, visit):
    page = visit(serve().link)
    page.get_by_label("The operator").fill("x.sum(dim=-1) * 2")
    to_definition(page)
    press(page, "Add output")
    page.keyboard.type("y")
    page.get_by_label("Shape of output 1").fill("rows, columns")
    generate(page)
    assert await_end(page) == "Failed"
    assert stage_states(page) == ["skipped", "failed", "skipped", "skipped"]
    press(page, "Edit definition")
    expect(page.get_by_label("Shape of output 1")).to_have_accessible_description(
        re.compile(r"the reference gives \[\d+\]")
    )


@pytest.fixture
def kernel_repository(tmp_path):
    """Stands in for the source that an empty corpus offers."""
    folder = tmp_path / "kernels"
    folder.mkdir()
    (folder / "chain.py").write_text(
        "# SPDX-License-Identifier: MIT\ndef chain_product(a, b):\n    return 'associative'\n"
    )
    for words in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=t", "-c", "user.email=t@t", "commit", "-m", "Start"],
    ):
        subprocess.run(["git", *words], cwd=folder, check=True, capture_output=True)
    (tmp_path / "xdg-config/fusewright").mkdir(parents=True)
    (tmp_path / "xdg-config/fusewright/corpus.toml").write_text(f'[triton]\ngit = "file://{folder}"\n')


def test_a_language_model_drafts_a_reference_and_beats_the_compiler(serve, visit, kernel_repository):
    model = ScriptedModel()
    model.play(code(json.dumps(CHAIN | {"name": "a chain"}) + "\n"), Say(json.dumps(CHAIN)))
    model.play(Say("I would tile it."), code(REORDERED))
    # On a busy machine, threads that wait for each other would hide even a hundredth of the work.
    one_core = {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    router = serve(FUSEWRIGHT_LLM_URL=model.url, FUSEWRIGHT_LLM_MODEL="scripted", **one_core)
    page = visit(router.link)
    page.get_by_label("The operator").fill("Multiply two square matrices, then a thin one")
    press(page, "Continue")
    expect(page.get_by_role("dialog")).to_contain_text("return (a @ b) @ v")
    assert "two square matrices" in model.last_message(
        0
    ) and "name: must be a Python name" in model.last_message(1)
    press(page, "Approve")

    expect(page.locator(".empty")).to_contain_text("fetch file://")
    press(page, "Download triton")
    expect(page.locator(".hit")).to_contain_text("MIT")
    page.get_by_label("triton: chain.py").check()
    press(page, "Next")
    page.get_by_label("CPU", exact=True).check()
    page.get_by_label("Most iterations").fill("2")
    generate(page)
    assert await_end(page) == "Succeeded", page.locator("main").inner_text()

    expect(page.get_by_text("No kernel was generated. The file only calls PyTorch")).to_be_visible()
    report = router.call("GET", page.url.removeprefix(router.url + "/"))[1]["result"]["report"]
    ratio = report["evaluation"]["cases"][0]["benchmark"]["speedup"]["eager"]["ratio"]
    assert report["speedup"]["eager"] == pytest.approx(ratio)
    expect(page.get_by_role("region", name="Speed-up").locator("tfoot")).to_contain_text(f"{ratio:.2f}")
    expect(page.get_by_role("region", name="Roofline")).to_contain_text("n=640, float32")
    page.wait_for_function("() => globalThis.Chart?.getChart(document.querySelector('canvas'))")
    assert page.evaluate("Chart.getChart(document.querySelector('canvas')).data.datasets[0].data") == [ratio]

    page.get_by_role("link", name="Open its kernel").wait_for(timeout=JOB_MILLISECONDS)
    expect(page.get_by_role("region", name="Rounds").locator(".badge")).to_have_text(["No code", "Kept"])
    assert (
        "chain.py" in model.last_message(2) and "'associative'" in model.last_message(2) and not model.faults
    )
    page.get_by_role("link", name="Open its kernel").click()
    expect(page.locator("#stage-kernel")).to_contain_text("By the language model")
    assert copied(page) == REORDERED
    model.shutdown()
