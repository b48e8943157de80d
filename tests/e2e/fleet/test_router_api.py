"""The router's HTTP API, spoken by Python's own client."""

import hashlib
import http.client
import json
import re
import socket
import sqlite3
import ssl
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from fleet_services import ADMIN_TOKEN, WORKER_TOKEN, eventually

H100 = {
    "name": "rack:0",
    "gpu_name": "NVIDIA H100 80GB HBM3",
    "arch_spec": "sm_90",
    "tags": {"device": "gpu"},
}
CPU = {"name": "laptop", "gpu_name": "CPU", "arch_spec": "x86_64-avx2", "tags": {"device": "cpu"}}
DONE = {"passed": True, "report": {"answer": 42}}


def register(router, number, info=H100):
    worker = f"{number:016x}"
    assert router.call("PUT", f"workers/{worker}", info, WORKER_TOKEN)[0] == 200
    return worker


def submit(router, token=ADMIN_TOKEN, **fields):
    status, job = router.call("POST", "jobs", {"command": "doctor"} | fields, token)
    assert status == 201, job
    return job["id"]


def claim(router, worker):
    return router.call("POST", f"workers/{worker}/claim", token=WORKER_TOKEN)[1].get("job")


def report(router, step, worker, job, **fields):
    body = {"worker": worker, "attempt": job["attempt"]} | fields
    return router.call("POST", f"jobs/{job['id']}/{step}", body, WORKER_TOKEN)[0]


def job_of(router, job_id):
    return router.call("GET", f"jobs/{job_id}")[1]


def message(answer):
    return answer[0], answer[1]["error"]["message"]


def raw_answer(router, request):
    with socket.create_connection(("127.0.0.1", router.port), timeout=120) as connection:
        connection.sendall(request)
        return connection.makefile("rb").read().decode()


def test_a_job_goes_to_a_matching_worker_and_its_events_resume(fleet, database):
    router = fleet.router("--no-worker", *database)
    laptop, rack = register(router, 1, CPU), register(router, 2)
    status, text = message(router.call("POST", "jobs", {"command": "doctor", "needs": {"gpu_name": "H10"}}))
    assert status == 409
    assert "no worker matches GPU name 'H10'" in text and "NVIDIA H100 80GB HBM3" in text

    anywhere, on_cpu = submit(router), submit(router, needs={"gpu_name": "cpu"})
    assert claim(router, laptop)["id"] == on_cpu, "a job that asks for nothing waits for the GPU"
    job = claim(router, rack)
    assert job["id"] == anywhere
    assert claim(router, rack) == job, "a claim whose answer was lost can be repeated"

    notes = [{"type": "note", "message": text} for text in ("one\n", "two", "three")]
    assert report(router, "heartbeat", rack, job, first_event=0, events=notes[:2]) == 200
    assert report(router, "heartbeat", rack, job, first_event=1, events=notes[1:]) == 200
    assert report(router, "finish", rack, job, result=DONE) == 200
    assert report(router, "finish", rack, job, result=DONE) == 200
    assert report(router, "finish", rack, job, result={"passed": False}) == 409

    stream = router.call("GET", f"jobs/{anywhere}/events", headers={"Last-Event-ID": "1"})[1].decode()
    *events, end = [json.loads(data) for data in re.findall(r"^data: (.*)$", stream, re.MULTILINE)]
    assert events == notes
    assert (end["state"], end["result"]["report"]) == ("succeeded", {"answer": 42})
    assert [job["id"] for job in router.call("GET", f"jobs?before={on_cpu}")[1]["jobs"]] == [anywhere]
    assert 'fusewright_jobs{state="succeeded"} 1\n' in router.call("GET", "/metrics")[1].decode()


def test_a_lost_workers_job_is_retried_a_bounded_number_of_times(fleet, database):
    router = fleet.router("--no-worker", "--lease", 1, "--max-attempts", 2, *database)

    def submit_to_a_live_worker():
        register(router, 1)
        return router.call("POST", "jobs", {"command": "doctor"})[1].get("id")

    job_id = eventually(submit_to_a_live_worker)
    first = eventually(lambda: claim(router, register(router, 1)))
    second = eventually(lambda: claim(router, register(router, 2)))
    assert [(job["id"], job["attempt"]) for job in (first, second)] == [(job_id, 1), (job_id, 2)]
    assert report(router, "finish", f"{1:016x}", first, result=DONE) == 409

    eventually(lambda: job_of(router, job_id)["state"] == "failed")
    assert "lost its worker 2 times" in job_of(router, job_id)["result"]["error"]["message"]
    assert report(router, "finish", f"{2:016x}", second, result=DONE) == 409


def test_two_routers_hand_out_each_job_once(fleet, postgres):
    arguments = ["--no-worker", "--database", postgres.new_database(), "--lease", 600]
    routers = [fleet.router(*arguments) for _ in range(2)]
    workers = [register(routers[0], number) for number in range(8)]

    def take_five(number):
        router, taken = routers[number % 2], []
        for _ in range(5):
            job = eventually(lambda: claim(router, workers[number]))
            assert report(router, "finish", workers[number], job, result=DONE) == 200
            taken.append(job["id"])
        return taken

    with ThreadPoolExecutor(8) as pool:
        batches = pool.map(take_five, range(8))
        submitted = [submit(routers[0]) for _ in range(40)]
        assert sorted(job for batch in batches for job in batch) == sorted(submitted)


def test_the_first_token_is_made_once_and_stored_hashed(fleet, fusewright):
    router = fleet.router("--no-worker", seeded=False)
    token = router.await_log(r"fw_\w+")[0]
    assert fusewright.json("tokens", "list")["tokens"][0]["role"] == "admin"
    router.kill()
    router.start()
    assert "fw_" not in router.log
    assert router.call("GET", "jobs", token=token)[0] == 200

    store = fusewright.folder / "xdg-data/fusewright/router"
    assert not any(token.encode() in file.read_bytes() for file in store.glob("jobs.sqlite*"))
    for private in (store / "jobs.sqlite", fusewright.folder / "xdg-config/fusewright/targets.json"):
        assert stat.S_IMODE(private.stat().st_mode) == 0o600
    spare = fusewright("tokens", "create", "spare", "--role", "admin", "--data-dir", store).stdout.strip()
    assert router.call("GET", "tokens", token=spare)[0] == 200


def test_each_documented_route_exists_and_keeps_to_its_role(fleet, fusewright):
    router = fleet.default_router("--no-worker")
    user = fusewright("tokens", "create", "ana").stdout.strip()
    tokens = {"a user's": user, "a worker's": WORKER_TOKEN, "an admin's": ADMIN_TOKEN}
    paths = router.call("GET", "openapi.json")[1]["paths"]
    assert paths.pop("/healthz") and router.call("GET", "/healthz", token=None)[0] == 200
    for pattern, operations in paths.items():
        path = re.sub(r"{\w+}", "0" * 16, pattern)
        for method in operations.keys() - {"parameters"}:
            assert router.call(method.upper(), path, token=None)[0] == 401, pattern
            for holder, token in tokens.items():
                status, body = router.call(method.upper(), path, token=token)
                needs = operations[method]["description"]
                assert (status != 403) == (holder in needs or "any token" in needs), (method, pattern, holder)
                assert status < 500 and status != 405
                assert status != 404 or "no such route" not in body["error"]["message"]


def test_users_see_only_their_own_jobs_until_revoked(fleet, fusewright):
    router = fleet.default_router("--no-worker")
    ana, ben = (fusewright("tokens", "create", name).stdout.strip() for name in ("ana", "ben"))
    worker = register(router, 1)
    job = submit(router, ana, id="f" * 16)
    assert submit(router, ana, id=job) == job
    assert router.call("POST", "jobs", {"command": "doctor", "id": job}, ben)[0] == 409
    assert router.call("GET", "jobs", token=ben)[1]["jobs"] == []
    for method, path in (("GET", ""), ("GET", "/events"), ("POST", "/cancel")):
        assert router.call(method, f"jobs/{job}{path}", token=ben)[0] == 404

    other_worker = fusewright("tokens", "create", "other", "--role", "worker").stdout.strip()
    result = {"worker": worker, "attempt": claim(router, worker)["attempt"], "result": DONE}
    assert router.call("POST", f"jobs/{job}/finish", result, other_worker)[0] == 409
    fusewright("tokens", "revoke", "ana")
    assert "revoked" in fusewright("jobs", "list", status=2, environment={"FUSEWRIGHT_TOKEN": ana}).stderr


def test_other_hosts_and_origins_are_refused(fleet, fusewright):
    router = fleet.router("--no-worker", "--allow-host", "gpus.test")
    for headers, status in (
        ({"Host": "rebound.test"}, 403),
        ({"Host": "GPUS.test:443"}, 200),
        ({"Origin": "https://other.test"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": router.url}, 200),
    ):
        assert router.call("GET", "jobs", headers=headers)[0] == status, headers
    assert "--tls-cert" in fusewright("serve", "--listen", "0.0.0.0:0", status=2).stderr


def test_tls(fleet, fusewright, tmp_path):
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem"
    names = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        ["openssl", *request.split(), *names.split()], cwd=tmp_path, check=True, capture_output=True
    )
    router = fleet.router("--tls-cert", tmp_path / "cert.pem", "--tls-key", tmp_path / "key.pem")
    trust = ssl.create_default_context(cafile=tmp_path / "cert.pem")
    connection = http.client.HTTPSConnection("127.0.0.1", router.port, context=trust)
    connection.request("GET", "/healthz")
    assert connection.getresponse().status == 200

    add = ("targets", "add", "safe", "--token", ADMIN_TOKEN)
    assert "not trusted" in fusewright(*add, f"https://127.0.0.1:{router.port}", status=3).stderr
    assert (
        "mismatch"
        in fusewright(*add, f"https://localhost:{router.port}", "--ca-file", "cert.pem", status=3).stderr
    )
    fusewright(*add, f"https://127.0.0.1:{router.port}", "--ca-file", "cert.pem")
    fusewright("workspaces", "create", "--name", "w", "--target", "safe")
    (tmp_path / "big").write_bytes(bytes(range(256)) * 20_000)
    fusewright("workspaces", "sync", "w")
    assert fusewright("workspaces", "exec", "w", "wc -c < big").stdout == "5120000\n"


def test_bad_requests_are_refused_while_others_are_served(fleet):
    router = fleet.router("--no-worker")
    register(router, 1)
    start = (
        f"POST /api/v1/jobs HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {ADMIN_TOKEN}\r\n".encode()
    )
    with ThreadPoolExecutor() as pool:
        stalled = pool.submit(raw_answer, router, start)
        for request, status in (
            (b"\x16\x03\x01 not http\r\n\r\n", 400),
            (start + b"X: " + b"x" * 20_000 + b"\r\n\r\n", 431),
            (start + b"Content-Length: 99999999\r\n\r\n", 413),
            (start + b"Content-Length: 2\r\nContent-Length: 3\r\n\r\n{}", 400),
            (start + b"Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 400),
        ):
            assert raw_answer(router, request).startswith(f"HTTP/1.1 {status} ")

        stored = hashlib.sha256(b"x").hexdigest()
        assert router.call("PUT", f"files/{stored}", iter([b"x"]))[0] == 201
        assert "SHA-256 is" in message(router.call("PUT", f"files/{'0' * 64}", b"x"))[1]
        assert router.call("GET", f"files/{'0' * 64}")[0] == 404
        leaving = ({"files": [{"path": path, "sha256": stored}]} for path in ("../x", "/x", "a/../../x", ""))
        for body, cause in (
            *(({"command": "doctor"} | fields, "inside the job's folder") for fields in leaving),
            ({"command": "doctor", "folder": ".."}, "inside the job's folder"),
            ({"command": "doctor", "files": [{"path": "x", "sha256": "0" * 64}]}, "not been uploaded"),
            ({"command": "doctor", "options": {"config": "settings.toml"}}, "no 'config'"),
            ({"command": "doctor", "options": {"target": "elsewhere"}}, "no option 'target'"),
            ({"command": "workspaces delete", "options": {"name": ".."}}, "cannot name a workspace"),
            ({"command": "tokens create"}, "cannot run as a job"),
            ({"command": 7}, "must be a string"),
            ({str(key): 0 for key in range(10_001)}, "more than 10000 keys"),
            ("[" * 100_000, "nested"),
            ("{", "not valid JSON"),
        ):
            status, text = message(router.call("POST", "jobs", body))
            assert status == 400 and cause in text
        assert stalled.result().startswith("HTTP/1.1 408 ")


def test_mismatched_versions_say_which_side_to_upgrade(fleet, fusewright):
    router = fleet.router("--no-worker")
    assert (
        "upgrade the router"
        in message(router.call("GET", "jobs", headers={"Fusewright-Version": "99.0.0"}))[1]
    )
    old = {"Fusewright-Version": "0.0.1"}
    assert router.call("GET", "jobs", headers=old)[0] == 200
    assert (
        "upgrade the worker" in message(router.call("PUT", f"workers/{'0' * 16}", H100, WORKER_TOKEN, old))[1]
    )
    router.kill()
    with sqlite3.connect(fusewright.folder / "xdg-data/fusewright/router/jobs.sqlite") as store:
        store.execute("INSERT INTO schema_versions VALUES (99)")
    assert "upgrade this router" in fusewright("serve", "--listen", "127.0.0.1:0", status=3).stderr


def test_ended_jobs_and_unused_files_expire(fleet, database):
    router = fleet.router("--no-worker", "--keep-days", 3 / 86_400, "--lease", 600, *database)
    worker = register(router, 1)
    needed, unused = (hashlib.sha256(content).hexdigest() for content in (b"needed", b"unused"))
    router.call("PUT", f"files/{needed}", b"needed")
    running = submit(router, files=[{"path": "model.py", "sha256": needed}])
    assert claim(router, worker)["id"] == running
    router.call("PUT", f"files/{unused}", b"unused")
    cancelled = submit(router)
    router.call("POST", f"jobs/{cancelled}/cancel")

    eventually(lambda: router.call("GET", f"jobs/{cancelled}")[0] == 404)
    eventually(lambda: router.call("GET", f"files/{unused}")[0] == 404)
    assert router.call("GET", f"files/{needed}") == (200, b"needed")


@pytest.mark.parametrize("full", ["router", "worker"])
def test_a_full_disk_fails_the_job_and_keeps_the_store_whole(fleet, fusewright, tmp_path, full):
    disk, project = tmp_path / "disk", tmp_path / "project"
    disk.mkdir()
    project.mkdir()
    small = {
        full: ["bwrap", "--die-with-parent", "--dev-bind", "/", "/", "--size", 40 << 20, "--tmpfs", disk]
    }
    router = fleet.default_router(
        "--no-worker", "--data-dir", disk / "router", launcher=small.get("router", ())
    )
    fleet.worker(router, "--work-dir", disk / "worker", "--no-sandbox", launcher=small.get("worker", ()))
    fusewright("workspaces", "create", "--name", "w")
    (project / "weights").write_bytes(bytes(30 << 20))
    assert "is full" in fusewright("workspaces", "sync", "w", project, status=3).stderr

    (project / "weights").write_bytes(b"small")
    fusewright("workspaces", "sync", "w", project)
    assert fusewright("workspaces", "exec", "w", "cat weights").stdout == "small"


def test_a_ticket_opens_one_session_which_outlasts_a_restart(fleet, database):
    router = fleet.router("--no-worker", *database)
    ticket = router.await_log(r"#ticket=(\w+)")[1]
    assert router.call("GET", "jobs", token=ticket)[0] == 401
    connection = http.client.HTTPConnection("127.0.0.1", router.port)
    connection.request("POST", "/api/v1/session", headers={"Authorization": f"Bearer {ticket}"})
    cookie = {"Cookie": connection.getresponse().getheader("Set-Cookie").split(";")[0]}
    assert router.call("POST", "session", token=ticket)[0] == 401
    router.kill()
    router.start()
    assert router.call("GET", "session", token=None, headers=cookie)[1]["role"] == "admin"
