import gzip
import json
import sqlite3
from pathlib import Path

import pytest

REPORTS = Path(__file__).parent / "reports"

# Name, start and length in microseconds, blocks: the timeline of reports/nsys.sql.
KERNELS = [("narrow(float *)", 1700, 200, 4), ("wide<4>()", 1850, 100, 8448), ("wide<4>()", 1960, 40, 8448)]


def as_nsys_database(path):
    database = sqlite3.connect(path)
    database.executescript((REPORTS / "nsys.sql").read_text())
    database.close()


def as_nsys_table(path):
    lines = [
        "Processing [report.sqlite] with [cuda_gpu_trace.py]...",
        "Start (us),Duration (us),GrdX,GrdY,GrdZ,BlkX,BlkY,BlkZ,Reg/Trd,"
        "Bytes (MB),SrcMemKd,DstMemKd,Device,Name",
        "1000,400,,,,,,,,4.000,Pageable,Device,NVIDIA H200 (0),[CUDA memcpy Host-to-Device]",
    ]
    lines += [f"{at},{us},{grid},1,1,256,1,1,32,,,,NVIDIA H200 (0),{name}" for name, at, us, grid in KERNELS]
    path.write_text("\n".join(lines))


def as_torch_trace(path):
    events = [("gpu_memcpy", "Memcpy HtoD (Pageable -> Device)", 1000, 400, {"bytes": 4e6})]
    for name, at, us, grid in KERNELS:
        launch = {"grid": [grid, 1, 1], "block": [256, 1, 1], "registers per thread": 32}
        events += [("kernel", name, at, us, launch), ("cuda_runtime", "cudaLaunchKernel", at - 900, 5, {})]
    trace = {
        "traceEvents": [
            dict(zip(("cat", "name", "ts", "dur", "args"), e, strict=True), ph="X") for e in events
        ],
        "deviceProperties": [{"id": 0, "name": "NVIDIA H200", "computeMajor": 9, "numSms": 132}],
    }
    path.write_bytes(gzip.compress(json.dumps(trace).encode()))


@pytest.mark.parametrize("write", [as_nsys_database, as_nsys_table, as_torch_trace])
def test_each_format_gives_top_kernels_gaps_and_copies(fusewright, tmp_path, write):
    write(tmp_path / "trace")
    report = fusewright.json("profile", "analyze", "trace")
    kernels = [
        (k["name"], k["launches"], k["total_us"], [f["id"] for f in k["findings"]]) for k in report["kernels"]
    ]
    assert kernels == [("narrow", 1, 200, ["small-grid"]), ("wide", 2, 140, [])]
    timeline = report["timeline"]
    assert (timeline["span_us"], timeline["busy_us"]) == (1000, 690)
    assert [(gap["length_us"], gap["before"]) for gap in timeline["longest_gaps"]] == [
        (300, "narrow"),
        (10, "wide"),
    ]
    assert timeline["copies"] == [
        {"kind": "host to device", "pageable": True, "count": 1, "bytes": 4e6, "total_us": 400}
    ]
    assert [finding["id"] for finding in report["findings"]] == ["idle-gpu", "pageable-copies"]


def test_cpu_operators_have_the_self_times_that_pytorch_gives(fusewright, tmp_path):
    import torch

    x = torch.randn(200, 200)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], record_shapes=True) as run:
        torch.nn.functional.linear(x, x).softmax(0)
    run.export_chrome_trace(str(tmp_path / "trace.json"))
    times = {k["name"]: k["total_us"] for k in fusewright.json("profile", "analyze", "trace.json")["kernels"]}
    expected = {op.key: op.self_cpu_time_total for op in run.key_averages() if op.key.startswith("aten::")}
    assert times == pytest.approx(expected, abs=0.1)

    whole = (tmp_path / "trace.json").read_text()
    (tmp_path / "trace.json").write_text(whole[: whole.index("aten::softmax")])
    assert not fusewright.json("profile", "analyze", "trace.json")["complete"]


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("a.nsys-rep", b"\1\2", "nsys export --type sqlite"),
        ("a.sqlite", b"SQLite format 3\0" + bytes(200), "Export it again"),
        ("a.json", b'{"traceEvents": []}', "export_chrome_trace"),
        ("a.json", b'{"a":' * 1000, "nested"),
        ("a.csv", b"==ERROR== ERR_NVGPUCTRPERM\n", "ERR_NVGPUCTRPERM"),
        ("a.txt", b"hello, world\n", "not a profile"),
    ],
)
def test_other_files_are_explained(fusewright, tmp_path, name, contents, message):
    (tmp_path / name).write_bytes(contents)
    assert message in fusewright("profile", "analyze", name, status=2).stderr
