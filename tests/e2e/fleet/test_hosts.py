"""Targets with no router, and workers deployed to them."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from fleet_services import Slurm, eventually


def test_adding_an_ssh_host_installs_and_examines_it(fusewright, ssh_host):
    added = fusewright.json("targets", "add", "box", "ssh://gpu-box", "--python", sys.executable)
    assert added["doctor"]["ready"]
    assert sys.executable in added["doctor"]["checks"][0]["detail"]
    (installed,) = ssh_host.home.glob("data/fusewright/versions/*/fusewright")
    assert installed.read_bytes() == fusewright.path.read_bytes()

    assert "ssh://gpu-box" in fusewright("targets", "list").stdout
    assert "no worker matches" in fusewright("doctor", "-t", "box", "--gpu-name", "Z9000", status=2).stderr
    fusewright("targets", "remove", "box")
    assert "no target 'box'" in fusewright("doctor", "-t", "box", status=2).stderr


@pytest.mark.parametrize(
    "url", ["ssh://-oProxyCommand=x", "ssh://a;b", "ssh://$(x)@host", "slurm://?wrap=x", "ftp://x", "box"]
)
def test_a_url_never_becomes_an_option_or_shell_syntax(fusewright, ssh_host, url):
    assert "URL" in fusewright("targets", "add", "box", url, status=2).stderr


def test_a_host_that_refuses_the_user_is_not_added(fusewright, ssh_host):
    assert (
        "Permission denied"
        in fusewright("targets", "add", "box", "ssh://no-such-user@gpu-box", status=3).stderr
    )
    assert "box" not in fusewright("targets", "list").stdout


def children_of(process):
    return [
        int(word)
        for path in Path(f"/proc/{process}/task").glob("*/children")
        for word in path.read_text().split()
    ]


def test_a_client_reconnects_when_ssh_drops(fleet, fusewright, ssh_host):
    folder = Path(fusewright.json("workspaces", "create", "--name", "drop", "-t", "ssh://gpu-box")["folder"])
    client = fleet.client(
        "workspaces", "exec", "drop", "echo one; until [ -e go ]; do sleep 0.05; done; echo two"
    )
    assert client.stdout.readline() == "one\n"
    (ssh,) = children_of(client.pid)
    os.kill(ssh, signal.SIGKILL)
    (folder / "go").touch()
    assert (client.stdout.read(), client.wait()) == ("two\n", 0)


def test_deploy_reaches_a_loopback_router_through_a_tunnel(fleet, fusewright, ssh_host):
    router = fleet.default_router("--no-worker")
    deployed = fusewright.json("worker", "deploy", "gpu-box", "--tag", "note=a b; c")
    try:
        assert deployed["workers"][0]["tags"]["note"] == "a b; c"
        assert "already deployed" in fusewright("worker", "deploy", "gpu-box", status=2).stderr
        assert fusewright.json("workspaces", "create", "--name", "far")["folder"].startswith(
            str(ssh_host.home)
        )
        search = ["grep", "-rqE", "fw_[0-9a-f]{48}", "--devices=skip", ssh_host.home]
        assert subprocess.run(search).returncode == 1, "the token is on the host's disk"

        (lock,) = fusewright.folder.glob("xdg-data/fusewright/tunnels/*/lock")
        (tunnel,) = children_of(int(lock.read_text()))
        os.kill(tunnel, signal.SIGKILL)
        assert fusewright("workspaces", "exec", "far", "echo mended").stdout == "mended\n"
    finally:
        fusewright("worker", "stop", "gpu-box")
    eventually(lambda: router.call("GET", "workers")[1]["workers"] == [])
    (token,) = (
        token for token in fusewright.json("tokens", "list")["tokens"] if token["name"].startswith("deployed")
    )
    assert token["revoked_at"]


@pytest.fixture
def slurm(fusewright):
    if os.geteuid() != 0:
        pytest.skip("slurmd needs root")
    cluster = Slurm()
    fusewright.environment |= cluster.environment
    yield cluster
    cluster.remove()


def test_slurm(fleet, fusewright, slurm):
    assert "gres=none" in fusewright("targets", "add", "cluster", "slurm:///batch", status=3).stderr
    assert fusewright.json("targets", "add", "cluster", "slurm:///batch?gres=none&time=5")["doctor"]["ready"]
    fusewright("workspaces", "create", "--name", "w", "--target", "cluster")
    assert (
        fusewright("workspaces", "exec", "w", "echo $SLURM_JOB_PARTITION; exit 4", status=4).stdout
        == "batch\n"
    )

    client = fleet.client("workspaces", "exec", "w", "echo started; sleep 600")
    assert client.stdout.readline() == "started\n"
    fusewright("jobs", "cancel", fusewright.json("jobs", "list", "-t", "cluster")["jobs"][0]["id"])
    assert client.wait() == 3
    eventually(lambda: not subprocess.check_output(["squeue", "--noheader"], env=fusewright.environment))
