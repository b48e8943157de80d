"""Real workers under a real router. Their jobs are shell commands, which start at once."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from fleet_services import ADMIN_TOKEN, WORKER_TOKEN, eventually

AWAIT_GO = "echo started; until [ -e go ]; do sleep 0.05; done; echo finished"


def start_waiting_job(fleet):
    """A client whose job has started, and the file whose creation lets it finish."""
    folder = Path(fleet.program.json("workspaces", "create", "--name", "w")["folder"])
    client = fleet.client("workspaces", "exec", "w", AWAIT_GO)
    assert client.stdout.readline() == "started\n"
    return client, folder / "go"


def last_job(fusewright):
    return fusewright.json("jobs", "list")["jobs"][0]


def test_workers_are_listed_and_chosen_by_tag(fleet, fusewright):
    router = fleet.default_router("--no-worker")
    assert "None is connected" in fusewright("doctor", status=2).stderr
    for name in ("left", "right"):
        fleet.worker(router, "--name", name, "--tag", f"side={name}", "--work-dir", fusewright.folder / name)
    assert "side=right" in fusewright("workers").stdout
    assert fusewright.json("workspaces", "create", "--name", "w", "--tag", "side=right")["worker"].startswith(
        "right"
    )
    refusal = fusewright("doctor", "--gpu-name", "Z9000", status=2).stderr
    assert all(part in refusal for part in ("GPU name 'Z9000'", "local:", "side=left", "side=right"))


def test_sigterm_drains(fleet, fusewright):
    worker = fleet.worker(fleet.default_router("--no-worker"))
    client, go = start_waiting_job(fleet)
    worker.process.terminate()
    eventually(lambda: fusewright.json("workers")["workers"] == [])
    go.touch()
    assert (client.stdout.read(), client.wait(), worker.process.wait()) == ("finished\n", 0, 0)


def test_serve_drains_its_own_worker(fleet):
    router = fleet.default_router()
    _, go = start_waiting_job(fleet)
    router.process.terminate()
    eventually(lambda: router.call("GET", "workers")[1]["workers"] == [])
    go.touch()
    assert router.process.wait() == 0
    router.start()
    assert last_job(fleet.program)["state"] == "succeeded"


def test_a_killed_workers_job_runs_again(fleet, fusewright):
    router = fleet.default_router("--no-worker", "--lease", 5)
    worker = fleet.worker(router)
    client, go = start_waiting_job(fleet)
    worker.kill()
    worker.start()
    assert client.stdout.readline() == "started\n"
    go.touch()
    assert client.wait() == 0
    assert "was lost" in client.stderr.read()
    assert last_job(fusewright)["attempt"] >= 2


def test_a_job_and_its_client_ride_out_restarts(fleet, fusewright, database, request):
    router = fleet.default_router("--no-worker", *database)
    fleet.worker(router)
    client, go = start_waiting_job(fleet)
    router.kill()
    router.start()
    if database:
        postgres = request.getfixturevalue("postgres")
        postgres.crash()
        assert router.call("GET", "/healthz")[0] == 503
    go.touch()
    if database:
        postgres.start()
    assert (client.stdout.read(), client.wait()) == ("finished\n", 0)
    assert last_job(fusewright)["attempt"] == 1


def test_ctrl_c_cancels_the_job(fleet, fusewright, remote):
    client, go = start_waiting_job(fleet)
    client.send_signal(signal.SIGINT)
    assert client.wait() == 130
    eventually(lambda: last_job(fusewright)["state"] == "cancelled")
    assert fusewright("workspaces", "exec", "w", "echo free again").stdout == "free again\n"
    fusewright("workspaces", "delete", "w")
    assert not go.parent.exists()


def test_a_job_outlives_its_client(fleet, fusewright, remote):
    client, go = start_waiting_job(fleet)
    client.kill()
    job = last_job(fusewright)["id"]
    assert fusewright.json("jobs", "get", job)["state"] == "running"
    go.touch()
    assert fusewright.json("jobs", "get", job, "--wait")["state"] == "succeeded"
    assert fusewright("jobs", "logs", job).stdout.endswith("started\nfinished\n")
    fusewright("workspaces", "delete", "w")


def test_a_job_past_the_time_limit_fails(fleet, fusewright):
    fleet.worker(fleet.default_router("--no-worker"), "--job-time-limit", 1)
    fusewright("workspaces", "create", "--name", "w")
    assert "limit of 1 s" in fusewright("workspaces", "exec", "w", "sleep 600", status=3).stderr
    assert "limit of 1 s" in fusewright("jobs", "get", last_job(fusewright)["id"], status=1).stdout


def test_a_sandboxed_job_sees_no_token(fleet, fusewright, tmp_path):
    router = fleet.default_router("--no-worker")
    # Outside /tmp, which every job has afresh anyway.
    secrets = Path(f"/var/tmp/fusewright-test-{os.urandom(8).hex()}")
    secrets.mkdir()
    try:
        (secrets / "token").write_text(WORKER_TOKEN + "\r\n")
        (secrets / "ordinary").write_text("readable\n")
        shutil.copytree(tmp_path / "xdg-config", secrets / "config")
        worker = fleet.worker(
            router,
            "--token-file",
            secrets / "token",
            environment={"XDG_CONFIG_HOME": str(secrets / "config")},
        )
        fusewright("workspaces", "create", "--name", "w")
        look = f"env; cat /proc/{worker.process.pid}/environ; grep -rh '' {secrets}; touch {secrets}/new"
        seen = fusewright("workspaces", "exec", "w", look, status=1).stdout
        assert "readable" in seen
        assert WORKER_TOKEN not in seen and ADMIN_TOKEN not in seen
    finally:
        shutil.rmtree(secrets)


def test_without_a_sandbox_the_token_is_out_of_reach_or_the_worker_refuses(fleet, fusewright, tmp_path):
    router = fleet.default_router("--no-worker")
    (tmp_path / "token").write_text(WORKER_TOKEN)
    no_tools = {"PATH": str(tmp_path)}
    refusal = fusewright(
        "worker", "--router", router.url, "--token-file", "token", status=3, environment=no_tools
    )
    assert "could read this worker's token" in refusal.stderr

    worker = fleet.worker(router, "--no-sandbox")
    fusewright("workspaces", "create", "--name", "w")
    seen = fusewright("workspaces", "exec", "w", f"env; cat /proc/{worker.process.pid}/environ; true").stdout
    assert "PATH=" in seen and WORKER_TOKEN not in seen


@pytest.mark.parametrize(
    ("token", "cause"), [(ADMIN_TOKEN, "role worker"), ("fw_wrong", "unknown"), ("", "needs a token")]
)
def test_a_worker_with_the_wrong_token_says_so(fleet, fusewright, token, cause):
    command = ("worker", "--router", fleet.router("--no-worker").url)
    assert cause in fusewright(*command, status=2, environment={"FUSEWRIGHT_TOKEN": token}).stderr
