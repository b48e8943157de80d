"""The two skills, played by a scripted model over a real router, a real sshd and the real commands."""

import json
import os
import sys

import pytest
from fleet_services import ADMIN_TOKEN, Router, SshHost
from scripted_model import Say, call

MODEL = """import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(64, 32, bias=False)

    def forward(self, x):
        return self.layer(x)


def get_inputs():
    return [torch.randn(32, 64)]
"""
ON_THE_WORKER = {"target": "pool", "tag": ["host=gpu-box"]}
DEPLOYING = [
    call("targets_list"),
    call("workers", target="pool"),
    call("worker_deploy", host="gpu-box", router="pool", tag=["host=gpu-box"], python=sys.executable),
]


@pytest.fixture
def pool(fusewright, tmp_path_factory):
    """A router without a worker, and a host to deploy one to."""
    (fusewright.folder / "model.py").write_text(MODEL)
    host = SshHost(tmp_path_factory.mktemp("sshd"))
    fusewright.environment["PATH"] = f"{host.bin}:{os.environ['PATH']}"
    router = Router([fusewright.path], host.folder / "router.log", "--no-worker", env=fusewright.environment)
    try:
        fusewright("targets", "add", "pool", router.url, "--token", ADMIN_TOKEN)
        yield router
        fusewright("worker", "stop", "gpu-box")
    finally:
        router.kill()
        host.kill()


def test_deploy_generate_and_show_the_speedup(fusewright, model, pool):
    generating = call(
        "generate",
        model="model.py",
        output="build/module.py",
        report="build/report.json",
        budget=0,
        **ON_THE_WORKER,
    )
    model.play(
        call("read_skill", name="generate-on-a-worker"), *DEPLOYING, generating, Say("It is 999x faster.")
    )
    shown = fusewright(
        "agent", "--yes", "Deploy a worker to gpu-box, generate model.py, show the speed-up"
    ).stdout

    report = json.loads((fusewright.folder / "build/report.json").read_text())
    assert f"{report['timing']['speedup']:.2f}x the speed of the faster baseline" in shown
    assert shown.endswith("not to be relied on: 999x\n") and "worker_deploy" in model.last_message(1)
    (job,) = pool.call("GET", "jobs")[1]["jobs"]
    assert (job["command"], job["state"]) == ("generate", "succeeded")


def test_deploy_compile_two_precisions_and_compare(fusewright, model, pool):
    files = {"onnx": "build/model.onnx", "npz": "build/inputs.npz"}
    preparing = call(
        "prepare",
        model="model.py",
        frames=8,
        onnx_out=files["onnx"],
        npz_out=files["npz"],
        reference_out="build/reference.npz",
    )
    options = files | ON_THE_WORKER | {"budget": 0, "detach": True}
    compiling = [
        *call("compile", precision=["fp16"], output="build/fp16.tgz", **options).calls,
        *call(
            "compile", precision=["int8"], output="build/int8.tgz", dataset_path=files["npz"], **options
        ).calls,
    ]

    def waiting():
        ids = [message["content"].strip() for message in model.requests[-1]["body"]["messages"][-2:]]
        return Say(calls=[("jobs_get", {"id": one, "target": "pool", "wait": True}) for one in ids])

    verifying = call("verify", reference="build/reference.npz", engine=["build/fp16.tgz", "build/int8.tgz"])
    model.play(call("read_skill", name="compile-and-compare"), *DEPLOYING, preparing, Say(calls=compiling))
    model.play(waiting, verifying, Say("Both are there."))
    shown = fusewright(
        "agent", "--yes", "Deploy a worker to gpu-box, compile at fp16 and int8, compare"
    ).stdout

    comparison = fusewright("verify", "build/reference.npz", "build/fp16.tgz", "build/int8.tgz").stdout
    assert shown.endswith(comparison + "Both are there.\n") and "int8" in comparison
    assert [job["state"] for job in pool.call("GET", "jobs")[1]["jobs"]] == ["succeeded"] * 2
