"""The pages that need no kernel. The test itself plays the worker."""

import json
import lzma
import re
from pathlib import Path

import pytest
from fleet_services import WORKER_TOKEN
from playwright.sync_api import expect
from scripted_model import Refuse, ScriptedModel
from web_driver import download, generate, pick_use_case, press, to_definition

pytestmark = pytest.mark.xdist_group("browser")
REPORTS = Path(__file__).parents[1] / "insight/reports"
MARKUP = "<img src=x onerror=alert(1)><b>bold"
LINEAR = """import torch

class Model(torch.nn.Linear):
    def __init__(self):
        super().__init__(16, 8)

def get_inputs():
    return [torch.randn(4, 16)]
"""
WORKER_ID = "1" * 16
H100 = {
    "name": MARKUP,
    "gpu_name": "NVIDIA H100",
    "arch_spec": "sm_90",
    "tags": {"device": "gpu", "model": "NVIDIA H100"},
}


@pytest.fixture
def router(serve):
    router = serve("--no-worker", "--lease", 3600)
    assert router.call("PUT", f"workers/{WORKER_ID}", H100, WORKER_TOKEN)[0] == 200
    return router


def as_worker(router, job, step, **fields):
    assert (
        router.call("POST", f"jobs/{job}/{step}", {"worker": WORKER_ID, "attempt": 1} | fields, WORKER_TOKEN)[
            0
        ]
        == 200
    )


def claim(router):
    return router.call("POST", f"workers/{WORKER_ID}/claim", token=WORKER_TOKEN)[1]["job"]


def fits_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_typed_text_is_told_apart(router, visit):
    page = visit(router.link)
    box = page.get_by_label("The operator")
    for wish, nearest in (
        ("running total of each row", "Cumsum"),
        ("4-bit quantized weights", "W4A16"),
        ("relu", "ReLU"),
    ):
        box.fill(wish)
        expect(page.get_by_text("No language model is configured")).to_be_visible()
        press(page, "Continue")
        expect(page.locator(".under-composer .tile strong").first).to_have_text(nearest)
    for text, inputs in (
        ("F.leaky_relu(a @ b + bias, negative_slope=1e-2) if True else a", ["a", "b", "bias"]),
        ("def mix(x: Tensor, y: tuple[int, int], alpha: float = 0.5):\n    return x", ["x", "y"]),
    ):
        page.goto(router.url)
        box.fill(text)
        to_definition(page)
        assert [name.input_value() for name in page.get_by_label("Name of input").all()] == inputs
    page.get_by_role("link", name="References").click()
    expect(page.get_by_label("Let a language model try too")).to_be_disabled()
    expect(page.get_by_text("This needs a language model, and none is configured.")).to_be_visible()


def test_faults_are_marked_at_their_fields_and_outlast_a_reload(router, visit, tmp_path):
    page = visit(router.link)
    pick_use_case(page, "LayerNorm")
    to_definition(page)
    typed = {
        "Name": MARKUP,
        "Shape of input 2": "hidden/3",
        "rows of shape 2": "lots",
        "Most iterations": "0",
    }
    good = {label: page.get_by_label(label, exact=True).input_value() for label in typed}
    for label, text in typed.items():
        page.get_by_label(label, exact=True).fill(text)
    page.reload()
    press(page, "Next")
    for (label, text), words in zip(
        typed.items(), ["Python name", "divide", "whole number", "1 to 100"], strict=True
    ):
        expect(page.get_by_label(label, exact=True)).to_have_value(text)
        expect(page.get_by_label(label, exact=True)).to_have_accessible_description(re.compile(words))
    expect(page.get_by_label("Name", exact=True)).to_be_focused()

    for label, text in good.items():
        page.get_by_label(label, exact=True).fill(text)
    saved = download(page, "Save as a file", tmp_path)
    expect(page.locator(".fault")).to_have_count(0)
    definition = json.loads(saved.read_text())
    saved.write_text("// Mine\n" + json.dumps(definition | {"backend": "cuda"}), encoding="utf-16")
    page.goto(router.url)
    page.locator("input[type=file]").set_input_files(saved)
    expect(page.get_by_role("button", name="Continue")).to_be_focused()
    to_definition(page)
    assert json.loads(download(page, "Save as a file", tmp_path).read_text()) == definition | {
        "backend": "cuda"
    }


def test_a_job_is_sent_by_keyboard_from_a_phone_and_cancelled(router, visit):
    page = visit(router.link, viewport={"width": 360, "height": 700}, color_scheme="dark")
    for name in (
        re.compile("^Attention"),
        "Continue",
        "Next",
        "Next",
        "Confirm",
        "Cancel job",
        "Cancel the job",
    ):
        button = page.get_by_role("button", name=name, exact=True)
        button.wait_for()
        assert fits_the_screen(page), page.url
        for _ in range(80):
            if button.evaluate("button => button === document.activeElement"):
                break
            page.keyboard.press("Tab")
        expect(button).to_be_focused()
        heading = page.locator("h1").element_handle()
        page.keyboard.press("Enter")
        if name in ("Continue", "Confirm") or heading.text_content() == "References":
            heading.wait_for_element_state("hidden")
    expect(page.locator(".job-facts")).to_contain_text("Cancelled")
    [job] = router.call("GET", "jobs")[1]["jobs"]
    assert router.call("GET", f"jobs/{job['id']}")[1]["spec"]["needs"]["tags"] == {"model": "NVIDIA H100"}
    for path in ("jobs", "workers", "engines", "profiles"):
        page.goto(f"{router.url}/{path}")
        expect(page.locator("h1")).to_have_text(path.title())
        assert fits_the_screen(page), path


def test_names_logs_and_reports_stay_text(router, visit):
    page = visit(router.link)
    model = {
        "name": MARKUP + ".py",
        "mimeType": "text/plain",
        "buffer": b"class Model(Base):\n    pass  # <b>\n",
    }
    page.locator("input[type=file]").set_input_files(model)
    expect(page.get_by_label("The operator")).to_have_value(model["buffer"].decode())
    page.locator("input[type=file]").set_input_files(model | {"name": MARKUP + ".pt2"})
    press(page, "Confirm")
    job = claim(router)
    as_worker(router, job["id"], "heartbeat", events=[{"type": "note", "message": MARKUP}])
    expect(page.get_by_label("Log")).to_contain_text(MARKUP)
    output = {"path": "module.py", "sha256": job["spec"]["files"][0]["sha256"]}
    as_worker(
        router,
        job["id"],
        "finish",
        result={"passed": True, "report": {}, "text": MARKUP, "outputs": [output]},
    )
    with page.expect_download() as started:
        page.get_by_role("link", name="module.py").click()
    assert started.value.path().read_bytes() == model["buffer"]
    for link in ("Workers", "Jobs", MARKUP + ".pt2"):
        page.get_by_role("link", name=link, exact=True).click()
        expect(page.locator("h1")).to_have_text(link)
        expect(page.locator("main")).to_contain_text(MARKUP)
        expect(page.locator("main img, main b")).to_have_count(0)
    assert "TrustedHTML" in page.evaluate(
        "() => { try { document.body.innerHTML = '<b>' } catch (error) { return error.message } }"
    )


def test_history_is_paged_and_filtered(router, visit):
    jobs = [router.call("POST", "jobs", {"command": "doctor"})[1]["id"] for _ in range(31)]
    router.call("POST", f"jobs/{jobs[7]}/cancel")
    page = visit(router.link.replace("/#", "/jobs#"))
    links = page.locator("tbody a")
    expect(links).to_have_text(jobs[:0:-1])
    for name, wanted in (("Older", jobs[0]), ("Cancelled", jobs[7])):
        page.get_by_role("link", name=name).click()
        expect(links).to_have_text([wanted])
    page.goto(f"{router.url}/jobs/{'0' * 16}")
    expect(page.get_by_role("alert")).to_contain_text("may have expired")


def test_a_profile_shows_the_command_lines_findings(router, visit, fusewright, tmp_path):
    (tmp_path / "planted.ncu-rep").write_bytes(lzma.decompress((REPORTS / "planted.ncu-rep.xz").read_bytes()))
    kernels = fusewright.json("profile", "analyze", "planted.ncu-rep")["kernels"]
    page = visit(router.link.replace("/#", "/profiles#"))
    page.get_by_label("Choose or drop a report").set_input_files(
        {"name": "notes.txt", "mimeType": "text/plain", "buffer": b"hello"}
    )
    expect(page.get_by_role("alert")).to_contain_text("notes.txt")
    page.get_by_label("Choose or drop a report").set_input_files(tmp_path / "planted.ncu-rep")
    page.wait_for_url("**/profiles/*")
    page.reload()
    evidence = [finding["evidence"].lower() for kernel in kernels for finding in kernel["findings"]]
    expect(page.locator(".findings li")).to_have_count(len(evidence))
    shown = page.locator(".findings li p:not(.muted)").all_text_contents()
    assert evidence and sorted(map(str.lower, shown)) == sorted(evidence)


def test_a_challenge_can_be_stopped_and_says_when_a_restart_ended_it(serve, visit):
    model = ScriptedModel()
    router = serve("--no-worker", "--lease", 3600, FUSEWRIGHT_LLM_URL=model.url)
    router.call("PUT", f"workers/{WORKER_ID}", H100, WORKER_TOKEN)
    page = visit(router.link)
    pick_use_case(page, "ReLU")
    press(page, "Continue")
    page.get_by_label("Let a language model try too").check()
    press(page, "Next")
    expect(page.get_by_text("How many kernels the language model may propose")).to_be_visible()
    generate(page)
    expect(page.get_by_text("It starts once the compiler's kernel has been timed")).to_be_visible()
    press(page, "Stop")
    expect(page.get_by_text("No proposal won")).to_be_visible()

    challenge = page.url.removeprefix(router.url + "/") + "/challenge"
    ana = router.call("POST", "tokens", {"name": "ana"})[1]["token"]
    assert router.call("POST", challenge, token=ana)[0] == 404
    assert router.call("POST", challenge)[1]["state"] == "running"
    router.kill()
    router.start()
    page.reload()
    expect(page.get_by_text("The router stopped before the last round")).to_be_visible()
    assert not model.requests

    # The model's own refusal is no reason to sign anybody out.
    model.play(Refuse(401))
    page.goto(router.url)
    page.get_by_label("The operator").fill("Add two things")
    press(page, "Continue")
    expect(page.get_by_role("alert")).to_contain_text("401")
    expect(page.get_by_label("The operator")).to_have_value("Add two things")
    model.shutdown()


def test_engines_are_shown_beside_their_reference(router, visit, fusewright, tmp_path):
    (tmp_path / "model.py").write_text(LINEAR)
    fusewright(
        "prepare", "model.py", "--onnx-out", "m.onnx", "--npz-out", "m.npz", "--reference-out", "ref.npz"
    )
    options = ["--precision", "fp32,fp16", "--budget", 0, "--output", "{precision}.tgz"]
    fusewright("compile", "--onnx", "m.onnx", "--npz", "m.npz", *options)
    half = fusewright.json("verify", "ref.npz", "fp16.tgz")["builds"][0]

    page = visit(router.link.replace("/#", "/engines#"))
    page.get_by_label("Reference").set_input_files(tmp_path / "ref.npz")
    page.get_by_label("Engines").set_input_files(tmp_path / "m.onnx")
    press(page, "Verify")
    expect(page.get_by_role("alert")).to_contain_text("m.onnx")
    page.get_by_label("Engines").set_input_files([tmp_path / "fp32.tgz", tmp_path / "fp16.tgz"])
    page.get_by_label("Largest mean error").fill(str(half["outputs"][0]["mape"] / 2))
    press(page, "Verify")
    page.wait_for_url("**/engines/*")
    page.reload()
    accuracy = page.get_by_role("region", name="Accuracy")
    expect(accuracy.locator(".badge")).to_have_text(["fp32", "Passed", "fp16", "Failed"])
    expect(accuracy).to_contain_text(f"{half['outputs'][0]['mape']:.4f}%")
    expect(page.get_by_role("region", name="Latency").locator("tbody tr")).to_have_count(3)
    expect(page.get_by_role("region", name="Layers of fp16.tgz")).to_contain_text(half["layers"][0]["layer"])
