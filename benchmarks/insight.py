"""Times `profile analyze` on 100 MB of each format, and `corpus` on a large folder.

    python benchmarks/insight.py build/release/bin/fusewright [FOLDER]

The files are the test fixtures, repeated, and a made-up trace.
The folder is PyTorch's own unless another is given.
"""

import importlib.util
import json
import lzma
import os
import sqlite3
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

REPORTS = Path(__file__).resolve().parents[1] / "tests/e2e/insight/reports"
SIZE = 100_000_000
QUERIES = (
    "How do I reduce bank conflicts in shared memory?",
    "warp shuffle reduction",
    "const",
    "return self",
    "int const void if else return for auto std at tensor self none true false",
)


def ncu_report(path: Path) -> None:
    report = lzma.decompress((REPORTS / "planted.ncu-rep.xz").read_bytes())
    start = 8 + struct.unpack_from("<I", report, 4)[0]
    path.write_bytes(report + report[start:] * (SIZE // len(report)))


def ncu_table(page: str, header_rows: int) -> Callable[[Path], None]:
    def write(path: Path) -> None:
        rows = lzma.decompress((REPORTS / f"planted_{page}.csv.xz").read_bytes()).splitlines(keepends=True)
        with path.open("wb") as file:
            file.writelines(rows[:header_rows])
            for copy in range(1, SIZE // sum(map(len, rows[header_rows:])) + 2):
                file.writelines(b'"%d0' % copy + row[1:] for row in rows[header_rows:])

    return write


def torch_trace(path: Path) -> None:
    launch = {"device": 0, "stream": 7, "registers per thread": 32, "grid": [512, 1, 1], "block": [128, 1, 1]}
    events = [
        {
            "ph": "X",
            "cat": kind,
            "name": f"{kind}_{i % 500}",
            "tid": 7,
            "ts": 10.5 * i,
            "dur": 3.25,
            "args": launch,
        }
        for i in range(SIZE // 400)
        for kind in ("cpu_op", "kernel")
    ]
    path.write_text(json.dumps({"traceEvents": events}))


def nsys_database(path: Path) -> None:
    path.unlink()
    table = "CUPTI_ACTIVITY_KIND_KERNEL"
    with sqlite3.connect(path, isolation_level=None) as database:
        database.executescript((REPORTS / "nsys.sql").read_text())
        while path.stat().st_size < SIZE:
            database.execute(f"INSERT INTO {table} SELECT * FROM {table} LIMIT 50000")
        database.execute(f"UPDATE {table} SET end = end - start + rowid * 100000, start = rowid * 100000")


def seconds(command: list[str | Path], runs: int) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    program = sys.argv[1]
    torch = importlib.util.find_spec("torch")
    folder = sys.argv[2] if len(sys.argv) > 2 else Path(str(torch and torch.origin)).parent
    writers = {
        ".ncu-rep": ncu_report,
        "ncu CSV, raw": ncu_table("raw", 2),
        "ncu CSV, details": ncu_table("details", 1),
        "PyTorch trace": torch_trace,
        "nsys SQLite": nsys_database,
    }
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_DATA_HOME"] = scratch
        file = Path(scratch) / "profile"
        for name, write in writers.items():
            write(file)
            taken = seconds([program, "profile", "analyze", file, "--json"], 3)
            print(f"{name}, {file.stat().st_size / 1e6:.0f} MB: {taken:.2f} s")
        print(f"corpus add: {seconds([program, 'corpus', 'add', 'large', folder], 1):.1f} s")
        subprocess.run([program, "corpus", "list"], check=True)
        for query in QUERIES:
            print(f"{1e3 * seconds([program, 'corpus', 'search', query], 5):.0f} ms: {query}")


if __name__ == "__main__":
    main()
