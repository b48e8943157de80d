import os
import subprocess
import sys

import pytest
from fleet_services import ADMIN_TOKEN, WORKER_TOKEN, Postgres, Router, Service, SshHost


class Fleet:
    """Starts routers, workers and clients for one test, and ends them after it."""

    def __init__(self, program):
        self.program = program
        self.services = []
        self.clients = []

    def log_file(self):
        return self.program.folder.parent / f"{self.program.folder.name}-{len(self.services)}.log"

    def router(self, *arguments, launcher=(), seeded=True):
        environment = self.program.environment
        router = Router(
            [*launcher, self.program.path], self.log_file(), *arguments, env=environment, seeded=seeded
        )
        self.services.append(router)
        return router

    def default_router(self, *arguments, **options):
        router = self.router(*arguments, **options)
        self.program("targets", "add", "pool", router.url, "--token", ADMIN_TOKEN)
        self.program("targets", "default", "pool")
        return router

    def worker(self, router, *arguments, launcher=(), environment=None):
        command = [*launcher, self.program.path, "worker", "--router", router.url, *arguments]
        environment = self.program.environment | {"FUSEWRIGHT_TOKEN": WORKER_TOKEN} | (environment or {})
        self.services.append(Service(command, self.log_file(), "Registered", env=environment))
        return self.services[-1]

    def client(self, *arguments):
        """A command left running, whose output is read as it comes."""
        program = self.program
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self.clients.append(
            subprocess.Popen([program.path, *arguments], cwd=program.folder, env=program.environment, **pipes)
        )
        return self.clients[-1]


@pytest.fixture
def fleet(fusewright):
    fleet = Fleet(fusewright)
    yield fleet
    for started in fleet.clients + fleet.services:
        started.kill()


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.remove()


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request):
    """The options of `serve` that choose each database."""
    return (
        []
        if request.param == "sqlite"
        else ["--database", request.getfixturevalue("postgres").new_database()]
    )


@pytest.fixture(scope="session")
def sshd(tmp_path_factory):
    server = SshHost(tmp_path_factory.mktemp("sshd"))
    yield server
    server.kill()


@pytest.fixture
def ssh_host(sshd, fusewright):
    fusewright.environment["PATH"] = f"{sshd.bin}:{os.environ['PATH']}"
    return sshd


@pytest.fixture(params=["router", "ssh"])
def remote(request, fleet, fusewright):
    """Makes each kind of target the default in turn."""
    if request.param == "router":
        fleet.default_router()
    else:
        request.getfixturevalue("ssh_host")
        # `targets add` would import PyTorch for its check, which most tests have no need of.
        config = fusewright.folder / "xdg-config/fusewright"
        config.mkdir(parents=True)
        (config / "targets.json").write_text(
            '{"schema_version": 1, "default": "box", '
            f'"targets": {{"box": {{"url": "ssh://gpu-box", "python": "{sys.executable}"}}}}}}'
        )
    return request.param
