import os
import socket
import time
from pathlib import Path

import pytest

REFERENCE = "def ref_kernel(x):\n    return x * 2\n"


@pytest.mark.parametrize(
    ("source", "options", "verdict", "words"),
    [
        ("def custom_kernel(x:\n", [], "compile_error", "kernel.py:1"),
        ("import ctypes\ndef custom_kernel(x):\n    ctypes.string_at(8)\n", [], "crashed", "SIGSEGV"),
        ("def custom_kernel(x):\n    while True: print('x' * 99999)\n", [], "flooded", "16 MiB"),
        (
            "import time\nheld = b'x' * 900_000_000\ntime.sleep(200)\n",
            ["--memory-limit", 0.8],
            "out_of_memory",
            "800 MB",
        ),
    ],
    ids=["syntax", "crash", "flood", "memory"],
)
def test_a_kernel_that_breaks_gets_a_verdict(judge, source, options, verdict, words):
    judge.write("reference.py", REFERENCE)
    report = judge.gpumode(judge.write("kernel.py", source), *options, status=1)
    assert report["verdict"] == verdict
    assert words in report["message"]


def command_lines():
    for entry in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            yield entry.read_bytes()
        except OSError:
            continue


def test_without_bubblewrap_a_hang_is_ended_with_all_its_children(judge):
    judge.write("reference.py", REFERENCE)
    broken = judge.write("bin/bwrap", "#!/bin/sh\necho no namespaces >&2\nexit 1\n")
    broken.chmod(0o755)
    duration = f"777.{os.getpid()}"
    source = f"""
        import os, subprocess, time
        assert "TEST_TOKEN" not in os.environ
        subprocess.Popen(["sleep", "{duration}"], start_new_session=True)
        time.sleep(777)
    """
    environment = {"PATH": f"{broken.parent}:{os.environ['PATH']}", "TEST_TOKEN": "made up"}
    report = judge.gpumode(
        judge.write("kernel.py", source), "--timeout", 1.5, status=1, environment=environment
    )
    assert report["verdict"] == "timed_out"
    assert report["isolation"]["sandbox"] == "process"
    assert "no namespaces" in report["isolation"]["why_no_bubblewrap"]
    deadline = time.monotonic() + 30
    while any(duration.encode() in line for line in command_lines()):
        assert time.monotonic() < deadline


def test_bubblewrap_hides_secrets_files_and_the_network(judge):
    reference = judge.write("home/reference.py", REFERENCE)
    secret = judge.write("home/secret.txt", "made up")
    with socket.create_server(("127.0.0.1", 0)) as server:
        source = f"""
            import os, socket

            def can(action):
                try:
                    action()
                except (OSError, KeyError):
                    return False
                return True

            open("scratch.txt", "w").close()
            raise ValueError([
                can(lambda: os.environ["TEST_TOKEN"]),
                can(lambda: open({str(secret)!r})),
                can(lambda: open({str(reference)!r}, "a")),
                can(lambda: socket.create_connection({server.getsockname()!r}, 5)),
            ])
        """
        environment = {"TEST_TOKEN": "made up", "HOME": str(secret.parent)}
        report = judge.gpumode(judge.write("home/kernel.py", source), status=1, environment=environment)
    if report["isolation"]["sandbox"] != "bubblewrap":
        pytest.skip(report["isolation"]["why_no_bubblewrap"])
    assert "ValueError: [False, False, False, False]" in report["message"]
