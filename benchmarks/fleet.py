#!/usr/bin/env python3
"""Measures a router with simulated workers: its latency, its throughput, what survives kills, and its memory.

Routers and databases are real. A simulated worker speaks the worker's API and returns a result at once.
It exits with status 1 if a job was lost or finished twice.
"""

import argparse
import asyncio
import hashlib
import json
import multiprocessing
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests/e2e/fleet"))
from fleet_services import ADMIN_TOKEN, WORKER_TOKEN, Postgres, Router, eventually  # noqa: E402

WORKER = {"name": "simulated", "gpu_name": "Simulated", "arch_spec": "sm_90", "tags": {}}
WORKER_PROCESSES = 10


class Connection:
    """Repeats each call, on any of the routers, until one answers it."""

    def __init__(self, ports: list[int], token: str) -> None:
        self.ports, self.token = ports, token
        self.streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def call(self, method: str, path: str, body: object = None) -> tuple[int, Any]:
        content = json.dumps(body) if body else ""
        head = (
            f"{method} /api/v1/{path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {self.token}\r\n"
        )
        while True:
            try:
                self.streams = self.streams or await asyncio.open_connection(
                    "127.0.0.1", random.choice(self.ports)
                )
                reader, writer = self.streams
                writer.write(f"{head}Content-Length: {len(content)}\r\n\r\n{content}".encode())
                answer = await reader.readuntil(b"\r\n\r\n")
                length = int(re.findall(rb"content-length: (\d+)", answer)[0])
                status, parsed = int(answer[9:12]), json.loads(await reader.readexactly(length))
                if status != 503:
                    return status, parsed
            except (OSError, asyncio.IncompleteReadError):
                pass
            if self.streams:
                self.streams[1].close()
            self.streams = None
            await asyncio.sleep(0.2)


async def simulate_worker(ports: list[int], journal: int, work_seconds: float) -> None:
    router, worker = Connection(ports, WORKER_TOKEN), os.urandom(8).hex()
    while True:
        status, answer = await router.call("POST", f"workers/{worker}/claim")
        if status == 404:
            await router.call("PUT", f"workers/{worker}", WORKER)
        elif job := answer["job"]:
            os.write(journal, f"started {job['id']} {time.monotonic()}\n".encode())
            await asyncio.sleep(random.uniform(0, work_seconds))
            result = {"passed": True, "report": {"attempt": job["attempt"]}}
            body = {"worker": worker, "attempt": job["attempt"], "result": result}
            if (await router.call("POST", f"jobs/{job['id']}/finish", body))[0] == 200:
                os.write(journal, f"finished {job['id']} {job['attempt']}\n".encode())


def run_workers(count: int, ports: list[int], journal: Path, work_seconds: float) -> None:
    async def run_all() -> None:
        file = os.open(journal, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        await asyncio.gather(*(simulate_worker(ports, file, work_seconds) for _ in range(count)))

    asyncio.run(run_all())


class Fleet:
    def __init__(self, options: argparse.Namespace, folder: Path, postgres: Postgres | None) -> None:
        self.options, self.postgres, self.journal = options, postgres, folder / "journal"
        self.environment = os.environ | {f"XDG_{kind}_HOME": str(folder) for kind in ("DATA", "CONFIG")}
        # Attempts are plentiful, so that a job that ends as anything but a success counts as lost.
        arguments = ["--no-worker", "--lease", "5", "--max-attempts", "100"]
        arguments += ["--database", postgres.new_database()] if postgres else []
        self.routers = [
            Router([options.program], folder / f"router-{number}.log", *arguments, env=self.environment)
            for number in range(2 if postgres else 1)
        ]
        self.ports = [router.port for router in self.routers]
        self.workers: list[BaseProcess] = []

    def start_workers(self, work_seconds: float) -> BaseProcess:
        arguments = (self.options.workers // WORKER_PROCESSES, self.ports, self.journal, work_seconds)
        process = multiprocessing.get_context("spawn").Process(target=run_workers, args=arguments)
        process.start()
        return process

    def entries(self, kind: str) -> dict[str, list[float]]:
        found = defaultdict(list)
        for job, value in re.findall(rf"^{kind} (\w+) (\S+)$", self.journal.read_text(), re.MULTILINE):
            found[job].append(float(value))
        return found

    def count(self, state: str) -> int:
        metrics = self.routers[0].call("GET", "/metrics")[1].decode()
        return int(re.findall(rf'jobs{{state="{state}"}} (\d+)', metrics)[0])

    def await_idle(self) -> None:
        while self.count("queued") or self.count("running"):
            time.sleep(0.25)

    def submit(self, jobs: int, clients: int, pause: float = 0) -> dict[str, float]:
        """When each accepted job's request was sent."""
        sent = {}

        async def client() -> None:
            router = Connection(self.ports, ADMIN_TOKEN)
            for _ in range(jobs // clients):
                job = os.urandom(8).hex()
                sent[job] = time.monotonic()
                while (
                    status := (await router.call("POST", "jobs", {"id": job, "command": "doctor"}))[0]
                ) != 201:
                    if status != 409:
                        raise RuntimeError(f"a job was refused with status {status}")
                    await asyncio.sleep(0.2)
                await asyncio.sleep(pause)

        async def run_all() -> None:
            await asyncio.gather(*(client() for _ in range(clients)))

        asyncio.run(run_all())
        return sent


@contextmanager
def running_fleet(
    options: argparse.Namespace, postgres: Postgres | None, work_seconds: float
) -> Iterator[Fleet]:
    with tempfile.TemporaryDirectory() as folder:
        fleet = Fleet(options, Path(folder), postgres)
        try:
            fleet.workers = [fleet.start_workers(work_seconds) for _ in range(WORKER_PROCESSES)]
            eventually(lambda: len(fleet.routers[0].call("GET", "workers")[1]["workers"]) == options.workers)
            yield fleet
        finally:
            for worker in fleet.workers:
                worker.kill()
            for router in fleet.routers:
                router.kill()


def measure_speed(fleet: Fleet) -> dict[str, float]:
    start = time.monotonic()
    sent = fleet.submit(fleet.options.jobs, clients=10)
    fleet.await_idle()
    seconds = time.monotonic() - start
    succeeded = fleet.count("succeeded")

    # With all those jobs stored, and every worker idle.
    timed = fleet.submit(500, clients=1, pause=0.02)
    fleet.await_idle()
    started = fleet.entries("started")
    delays = sorted(1000 * (started[job][0] - at) for job, at in timed.items())
    return {
        "jobs": len(sent),
        "lost": len(sent) - succeeded,
        "jobs_per_second": round(len(sent) / seconds),
        "start_ms_median": round(statistics.median(delays), 1),
        "start_ms_99th_percentile": round(delays[len(delays) * 99 // 100], 1),
        "start_ms_worst": round(delays[-1], 1),
    }


def start_waiting_client(fleet: Fleet) -> subprocess.Popen[str]:
    """The real program, waiting for a job that stays queued until the kills are over."""
    router = fleet.routers[0]
    router.call("PUT", f"workers/{'f' * 16}", WORKER | {"tags": {"last": "yes"}}, WORKER_TOKEN)
    job = router.call("POST", "jobs", {"command": "doctor", "needs": {"tags": {"last": "yes"}}})[1]["id"]
    command = [fleet.options.program, "jobs", "get", job, "--wait", "--target", router.url]
    environment = fleet.environment | {"FUSEWRIGHT_TOKEN": ADMIN_TOKEN}
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def release_waiting_clients(fleet: Fleet, clients: list[subprocess.Popen[str]]) -> int:
    router, worker = fleet.routers[0], "f" * 16
    for _ in clients:
        router.call("PUT", f"workers/{worker}", WORKER | {"tags": {"last": "yes"}}, WORKER_TOKEN)
        job = router.call("POST", f"workers/{worker}/claim", token=WORKER_TOKEN)[1]["job"]
        body = {"worker": worker, "attempt": job["attempt"], "result": {"passed": True}}
        router.call("POST", f"jobs/{job['id']}/finish", body, WORKER_TOKEN)
    return sum("trying again" in client.communicate()[0] and client.returncode == 0 for client in clients)


def measure_survival(fleet: Fleet) -> dict[str, float]:
    clients = [start_waiting_client(fleet) for _ in range(5)]
    time.sleep(1)
    kills: dict[str, int] = defaultdict(int)

    async def submit_among_kills() -> dict[str, float]:
        submitting = asyncio.create_task(asyncio.to_thread(fleet.submit, fleet.options.jobs, 10, 0.04))
        while not submitting.done():
            await asyncio.sleep(random.uniform(0.2, 2))
            if fleet.postgres and sum(kills.values()) % 15 == 5:
                kills["database_crashes"] += 1
                fleet.postgres.crash()
                fleet.postgres.start()
            elif random.random() < 0.4 or not kills:
                kills["routers_killed"] += 1
                router = random.choice(fleet.routers) if kills["routers_killed"] > 1 else fleet.routers[0]
                router.kill()
                time.sleep(random.uniform(0.1, 0.5))
                router.start()
            else:
                kills["workers_killed"] += fleet.options.workers // WORKER_PROCESSES
                fleet.workers.pop(random.randrange(WORKER_PROCESSES)).kill()
                fleet.workers.append(fleet.start_workers(1))
        return submitting.result()

    sent = asyncio.run(submit_among_kills())
    eventually(lambda: fleet.count("queued") == len(clients) and not fleet.count("running"), seconds=600)
    reconnected = release_waiting_clients(fleet, clients)
    stored = {job: fleet.routers[0].call("GET", f"jobs/{job}")[1] for job in sent}
    finished = fleet.entries("finished")
    succeeded = {
        job: record["result"]["report"]["attempt"]
        for job, record in stored.items()
        if record.get("state") == "succeeded"
    }
    return {
        "jobs": len(sent),
        **kills,
        "retried": sum(attempt > 1 for attempt in succeeded.values()),
        "lost": len(sent) - len(succeeded),
        # The router told a worker that its result was taken, and holds another.
        "finished_twice": sum(not set(finished[job]) <= {attempt} for job, attempt in succeeded.items()),
        "clients_that_did_not_reconnect": len(clients) - reconnected,
    }


def measure_upload(options: argparse.Namespace) -> dict[str, float]:
    block = os.urandom(1_000_000)
    digest = hashlib.sha256()
    for _ in range(options.upload_mb):
        digest.update(block)
    with tempfile.TemporaryDirectory() as folder:
        router = Fleet(options, Path(folder), None).routers[0]
        try:
            start = time.monotonic()
            length = {"Content-Length": str(len(block) * options.upload_mb)}
            status, _ = router.call(
                "PUT", f"files/{digest.hexdigest()}", iter([block] * options.upload_mb), headers=length
            )
            seconds = time.monotonic() - start
            peak = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{router.process.pid}/status").read_text())[0]
        finally:
            router.kill()
    return {
        "megabytes": options.upload_mb,
        "lost": int(status != 201),
        "seconds": round(seconds, 1),
        "router_peak_mb": round(int(peak) * 1024 / 1e6, 1),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=ROOT / "build/dev/bin/fusewright")
    parser.add_argument("--workers", type=int, default=200, help=f"a multiple of {WORKER_PROCESSES}")
    parser.add_argument("--jobs", type=int, default=10_000)
    parser.add_argument("--upload-mb", type=int, default=2000)
    options = parser.parse_args()

    results = []

    def record(name: str, figures: dict[str, float]) -> None:
        print(f"{name}: {json.dumps(figures)}", flush=True)
        results.append(figures)

    postgres = Postgres()
    try:
        for name, database in (("SQLite, 1 router", None), ("PostgreSQL, 2 routers", postgres)):
            with running_fleet(options, database, work_seconds=0) as fleet:
                record(f"{name}, speed", measure_speed(fleet))
            with running_fleet(options, database, work_seconds=1) as fleet:
                record(f"{name}, kills", measure_survival(fleet))
    finally:
        postgres.remove()
    record("upload", measure_upload(options))
    faults = ("lost", "finished_twice", "clients_that_did_not_reconnect")
    return int(any(figures.get(fault) for figures in results for fault in faults))


if __name__ == "__main__":
    sys.exit(main())
