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
