"""Real servers on loopback, for the fleet's tests and its benchmark."""

import http.client
import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
ADMIN_TOKEN = "admin-" + "a1" * 16
WORKER_TOKEN = "worker-" + "b2" * 16


def eventually(probe: Callable[[], T | None], what: str = "", seconds: float = 120) -> T:
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what or probe}")
        time.sleep(0.03)
    return found


def free_port() -> int:
    """Below the range that outgoing connections take, so that it is still free after a restart."""
    while True:
        port = 10_000 + int.from_bytes(os.urandom(2), "big") % 20_000
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port


class Service:
    """A process that writes to a log, and says there when it is ready."""

    def __init__(self, command: Sequence[object], log: Path, ready: str, **options: Any) -> None:
        self.command = [str(word) for word in command]
        self.log_file, self.ready, self.options = log, ready, options
        self.start()

    def start(self) -> None:
        with self.log_file.open("w") as log:
            self.process = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **self.options
            )
        self.await_log(self.ready)

    @property
    def log(self) -> str:
        return self.log_file.read_text(errors="replace")

    def await_log(self, pattern: str) -> re.Match[str]:
        def look() -> re.Match[str] | None:
            ended = self.process.poll() is not None
            found = re.search(pattern, self.log)
            if ended and not found:
                raise RuntimeError(f"{self.command[0]} ended early:\n{self.log}")
            return found

        return eventually(look, pattern)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Router(Service):
    def __init__(
        self,
        program: Sequence[object],
        log: Path,
        *arguments: object,
        env: dict[str, str],
        seeded: bool = True,
    ) -> None:
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        tokens = {"FUSEWRIGHT_ADMIN_TOKEN": ADMIN_TOKEN, "FUSEWRIGHT_WORKER_TOKEN": WORKER_TOKEN}
        command = [*program, "serve", "--listen", f"127.0.0.1:{self.port}", *arguments]
        super().__init__(command, log, "Listening on", env=env | (tokens if seeded else {}))

    def call(
        self,
        method: str,
        path: str,
        body: Any = None,
        token: str | None = ADMIN_TOKEN,
        headers: dict[str, str] | None = None,
    ) -> tuple[int, Any]:
        """The status, and the body: parsed if it is JSON. A path with no leading slash is under /api/v1."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        try:
            connection.request(
                method,
                path if path.startswith("/") else f"/api/v1/{path}",
                json.dumps(body) if isinstance(body, dict) else body,
                ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {}),
            )
            response = connection.getresponse()
            content = response.read()
            is_json = response.getheader("Content-Type") == "application/json"
            return response.status, json.loads(content) if is_json else content
        finally:
            connection.close()


class Postgres(Service):
    def __init__(self) -> None:
        self.programs = max(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: int(path.parent.name))
        # It refuses to run as root, and its own user cannot enter root's temporary folders.
        self.folder = Path(tempfile.mkdtemp(prefix="fusewright-postgres-"))
        self.user = "postgres" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.folder, self.user)
        self.port = free_port()
        self.run("initdb", "--no-sync", "--auth=trust", "--username=test", "--encoding=UTF8", "data")
        command = [self.programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", self.port, "-k", ""]
        super().__init__(command, self.folder / "log", "ready to accept", user=self.user, cwd=self.folder)

    def run(self, program: str, *arguments: str) -> str:
        command = [str(self.programs / program), *arguments]
        return subprocess.check_output(command, user=self.user, cwd=self.folder, text=True)

    def new_database(self) -> str:
        name = f"jobs_{os.urandom(4).hex()}"
        server = f"postgresql://test@127.0.0.1:{self.port}"
        self.run("psql", f"{server}/postgres", "-c", f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def crash(self) -> None:
        self.run("pg_ctl", "stop", "-D", "data", "--mode=immediate")
        self.process.wait()

    def remove(self) -> None:
        self.crash()
        shutil.rmtree(self.folder)


class SshHost(Service):
    """sshd, and a folder to put first on PATH, whose `ssh` knows it as gpu-box."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.home, self.bin = folder, folder / "home", folder / "bin"
        self.bin.mkdir()
        for key in ("host_key", "user_key"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
        port = free_port()
        variables = " ".join(
            f"XDG_{kind}_HOME={self.home / kind.lower()}" for kind in ("DATA", "CONFIG", "CACHE")
        )
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host_key\nPidFile none\nStrictModes no\n"
            f"AuthorizedKeysFile {folder}/user_key.pub\nPasswordAuthentication no\n"
            f"SetEnv HOME={self.home} {variables}\n"
        )
        (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {(folder / 'host_key.pub').read_text()}")
        (folder / "config").write_text(
            f"Host *\nHostName 127.0.0.1\nPort {port}\nIdentityFile {folder}/user_key\n"
            f"IdentitiesOnly yes\nIdentityAgent none\nUserKnownHostsFile {folder}/known_hosts\n"
        )
        (self.bin / "ssh").write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {folder}/config "$@"\n')
        (self.bin / "ssh").chmod(0o755)
        self.home.mkdir()
        (self.home / ".bashrc").write_text("echo Welcome to a chatty login script\n")
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        super().__init__(
            ["/usr/sbin/sshd", "-D", "-e", "-f", folder / "sshd_config"], folder / "log", "listening"
        )


class Slurm:
    """A cluster of this one machine, with a key of its own."""

    def __init__(self) -> None:
        self.folder = folder = Path(tempfile.mkdtemp(prefix="fusewright-slurm-"))
        self.environment = {"SLURM_CONF": str(folder / "slurm.conf")}
        (folder / "key-file").touch(0o600)
        (folder / "key-file").write_bytes(os.urandom(64))
        node = socket.gethostname().split(".")[0]
        (folder / "slurm.conf").write_text(
            f"ClusterName=test\nSlurmctldHost={node}(127.0.0.1)\nSlurmUser=root\n"
            f"SlurmctldPort={free_port()}\nSlurmdPort={free_port()}\nAuthInfo=socket={folder}/socket\n"
            "CommunicationParameters=NoInAddrAny,NoCtldInAddrAny\nMailProg=/bin/true\n"
            f"StateSaveLocation={folder}/state\nSlurmdSpoolDir={folder}/spool\n"
            f"SlurmctldPidFile={folder}/controller.pid\nSlurmdPidFile={folder}/node.pid\n"
            "ProctrackType=proctrack/linuxproc\nTaskPlugin=task/none\nMpiDefault=none\nReturnToService=2\n"
            f"SlurmdParameters=config_overrides\nNodeName={node} NodeAddr=127.0.0.1 CPUs=2 State=UNKNOWN\n"
            f"PartitionName=batch Nodes={node} Default=YES State=UP\n"
        )
        munge = [
            f"--{option}={folder / option}" for option in ("socket", "key-file", "pid-file", "seed-file")
        ]
        folder.chmod(0o755)
        env = os.environ | self.environment
        self.services = [
            Service(["/usr/sbin/munged", "--foreground", *munge], folder / "munge.log", "Created .* thread")
        ]
        self.services.append(
            Service(["/usr/sbin/slurmctld", "-D"], folder / "controller.log", "Running as primary", env=env)
        )
        self.services.append(
            Service(["/usr/sbin/slurmd", "-D"], folder / "node.log", "slurmd started", env=env)
        )

    def remove(self) -> None:
        for service in reversed(self.services):
            service.process.terminate()
            service.process.wait()
        shutil.rmtree(self.folder)
