"""The reports are Nsight Compute 2025.3's of reports/planted.cu on an H200, shrunk by reports/shrink.py."""

import csv
import io
import lzma
import math
import random
import re
import subprocess
import sys
from pathlib import Path

import ncu_report
import pytest

REPORTS = Path(__file__).parent / "reports"
PLANTED = {
    "clean_copy": [],
    "scalar_copy": [],
    "uncoalesced": ["uncoalesced-access"],
    "bank_conflicts": ["bank-conflicts"],
    "spills": ["register-spills"],
    "small_grid": ["small-grid"],
    "idle_tensor_cores": ["idle-tensor-cores"],
    "divergence": ["divergence"],
    "low_occupancy": ["low-occupancy"],
    "double_literals": ["fp64-arithmetic"],
}


def fixture(name):
    return lzma.decompress((REPORTS / f"{name}.xz").read_bytes())


def analysed(fusewright, contents, *flags, **options):
    (fusewright.folder / "profile").write_bytes(contents)
    return fusewright.json("profile", "analyze", "profile", *flags, **options)


def findings(report):
    return {kernel["name"]: [finding["id"] for finding in kernel["findings"]] for kernel in report["kernels"]}


def rewritten(table, change=lambda cell: cell, **dialect):
    text = io.StringIO()
    rows = csv.reader(io.StringIO(table.decode()))
    csv.writer(text, **dialect).writerows([change(cell) for cell in row] for row in rows)
    return text.getvalue().encode()


def grouped(cell, marks=",."):
    number = re.fullmatch(r"(\d+)(\.\d+)?", cell)
    return f"{int(number[1]):,}{number[2] or ''}".translate(str.maketrans(",.", marks)) if number else cell


@pytest.mark.parametrize("name", ["planted.ncu-rep", "basic.ncu-repz"])
def test_metrics_equal_those_of_nvidias_reader(fusewright, tmp_path, name):
    file = tmp_path / name
    file.write_bytes((REPORTS / name).read_bytes() if name.endswith("z") else fixture(name))
    kernels = fusewright.json("profile", "analyze", file, "--metric", "*")["kernels"]
    report = ncu_report.load_report(str(file))
    for kernel, launch in zip(kernels, [launch for part in report for launch in part], strict=True):
        values = {metric: launch[metric].value() for metric in launch.metric_names()}
        numbers = {key: value for key, value in values.items() if isinstance(value, int | float)}
        assert len(numbers) > 300
        assert {key: kernel["metrics"].get(key) for key in numbers} == {
            key: None if math.isnan(value) else float(value) for key, value in numbers.items()
        }
        assert (kernel["name"], kernel["time_us"]) == (launch.name(), values["gpu__time_duration.sum"] / 1e3)


@pytest.mark.parametrize("name", ["planted.ncu-rep", "planted_raw.csv", "planted_details.csv"])
def test_each_planted_fault_is_the_only_finding(fusewright, name):
    report = fusewright.json("profile", "analyze", REPORTS / f"{name}.xz")
    assert findings(report) == PLANTED
    kernels = {kernel["name"]: kernel for kernel in report["kernels"]}
    assert kernels["low_occupancy"]["occupancy"]["limiter"] == "shared memory"
    assert kernels["bank_conflicts"]["stalls"][0]["reason"] == "mio_throttle"
    assert kernels["clean_copy"]["throughput"]["dram_bytes_per_second"] == pytest.approx(4.15e12, 0.01)
    assert kernels["spills"]["time_us"] == pytest.approx(1190, 0.01)


def test_occupancy_from_the_launch_alone_equals_the_profilers(fusewright):
    table = fixture("planted_raw.csv")
    without = table.replace(b"launch__occupancy_limit", b"unknown__limit")
    reported, computed = (
        [k["occupancy"] for k in analysed(fusewright, t)["kernels"]] for t in (table, without)
    )
    assert computed == reported


@pytest.mark.parametrize("name", ["planted_raw.csv", "planted_details.csv"])
@pytest.mark.parametrize(
    "saved",
    [
        lambda table: rewritten(table, grouped),
        lambda table: rewritten(table, lambda cell: grouped(cell, ".,"), delimiter=";"),
        lambda table: rewritten(table, delimiter="\t").decode().encode("utf-16"),
        lambda table: b'==PROF== Connected\nloss, "0.5\n\n' + table + b"==PROF== Disconnected\n",
    ],
    ids=["thousands", "semicolons", "unicode-text", "log-lines"],
)
def test_a_saved_table_reads_like_a_clean_one(fusewright, name, saved):
    assert analysed(fusewright, saved(fixture(name))) == analysed(fusewright, fixture(name))


def test_other_units_give_the_same_time(fusewright):
    table = fixture("planted_details.csv")
    changed = table.replace(b'"Duration","ms","1.19"', b'"Duration","nsecond","1,190,000"')
    assert changed != table
    assert analysed(fusewright, changed) == analysed(fusewright, table)


def test_missing_sections_are_named_with_the_command(fusewright):
    report = fusewright.json("profile", "analyze", REPORTS / "basic.ncu-repz")
    assert {"SourceCounters", "WarpStateStats"} <= set(report["missing_sections"])
    assert "ncu --set full" in report["warnings"][0]
    assert analysed(fusewright, fixture("planted.ncu-rep"))["warnings"] == []


@pytest.mark.parametrize("name", ["planted.ncu-rep", "planted_raw.csv", "planted_details.csv"])
def test_a_truncated_file_keeps_its_first_kernels_and_says_so(fusewright, name):
    contents = fixture(name)
    report = analysed(fusewright, contents[: len(contents) * 3 // 4])
    assert not report["complete"]
    assert 2 < len(report["kernels"]) < len(PLANTED)
    assert re.search("truncated.*ncu --set full", report["warnings"][0], re.DOTALL)


def test_a_report_cut_before_any_kernel_is_an_error(fusewright):
    for contents in (
        fixture("planted.ncu-rep")[:500],
        b"NVR",
        (REPORTS / "basic.ncu-repz").read_bytes()[:99],
    ):
        (fusewright.folder / "cut.ncu-repz").write_bytes(contents)
        message = fusewright("profile", "analyze", "cut.ncu-repz", status=2).stderr
        assert re.search("cut.ncu-repz: .*truncated.*ncu --set full", message, re.DOTALL)


@pytest.mark.parametrize("name", ["planted.ncu-rep", "planted_raw.csv", "planted_details.csv"])
def test_damage_never_crashes(fusewright, name):
    chance, whole = random.Random(4), fixture(name)
    for _ in range(30):
        damaged = bytearray(whole)
        for _ in range(chance.choice([1, 30, 1000])):
            damaged[chance.randrange(len(whole))] = chance.randrange(256)
        (fusewright.folder / "damaged").write_bytes(damaged)
        command = [fusewright.path, "profile", "analyze", fusewright.folder / "damaged"]
        assert subprocess.run(command, capture_output=True, timeout=60).returncode in (0, 2)


def test_compare_shows_what_changed_even_under_another_name(fusewright, tmp_path):
    header, units, *rows = fixture("planted_raw.csv").splitlines(keepends=True)
    clean, scalar, uncoalesced = rows[:3]
    (tmp_path / "before.csv").write_bytes(header + units + clean + uncoalesced)
    report = analysed(fusewright, header + units + scalar + clean, "--compare", "before.csv")
    renamed, same = report["comparison"]["kernels"]
    assert (renamed["before"]["name"], renamed["after"]["name"]) == ("uncoalesced", "scalar_copy")
    assert renamed["speedup"] == pytest.approx(122 / 199, 0.01)
    assert (renamed["findings_gone"], renamed["figures"][0]) == (
        ["uncoalesced-access"],
        {"name": "blocks", "before": 65536, "after": 262144},
    )
    assert (same["speedup"], same["figures"]) == (1, [])
    assert "1.63x slower" in fusewright("profile", "analyze", "profile", "--compare", "before.csv").stdout


def stand_in_for_ncu(folder, body):
    """A program named ncu that logs its arguments. Returns the environment that finds it first."""
    (folder / "bin").mkdir()
    (folder / "bin/ncu").write_text(f"#!/bin/sh\nprintf '%s\\n' \"$@\" > arguments\n{body}\n")
    (folder / "bin/ncu").chmod(0o755)
    return {"PATH": f"{folder / 'bin'}:/usr/bin:/bin"}


def test_run_analyses_and_keeps_what_ncu_wrote(fusewright, tmp_path):
    (tmp_path / "made").write_bytes(fixture("planted.ncu-rep"))
    found = stand_in_for_ncu(tmp_path, 'cp made "$(sed -n s/^--export=//p arguments).ncu-rep"')
    command = ["echo", "two words", "--json", "$HOME"]
    text = fusewright("profile", "run", "--output", "out/kept", "--", *command, environment=found).stdout
    assert (tmp_path / "arguments").read_text().splitlines()[-4:] == command
    assert (tmp_path / "out/kept.ncu-rep").read_bytes() == fixture("planted.ncu-rep")
    assert "1. bank-conflicts" in text


def test_run_falls_back_to_timing_where_counters_are_forbidden(fusewright, tmp_path):
    found = stand_in_for_ncu(tmp_path, "echo '==ERROR== ERR_NVGPUCTRPERM - no permission'; exit 1")
    script = "import sys; print('ran'); sys.exit(len(sys.argv) - 1)"
    text = fusewright("profile", "run", "--", sys.executable, "-c", script, environment=found).stdout
    assert re.search("ERR_NVGPUCTRPERM.*timing alone", text, re.DOTALL)
    failed = fusewright(
        "profile", "run", "--", sys.executable, "-c", script, "x", environment=found, status=1
    )
    assert re.search("status 1.*ran", failed.stdout, re.DOTALL)
    assert "not a program" in fusewright("profile", "run", "--", "python -c 1", status=2).stderr


@pytest.mark.gpu
def test_run_times_kernels_without_a_profiler(fusewright):
    script = "import torch; print(torch.ones(1 << 20, device='cuda').sum())"
    text = fusewright("profile", "run", "--profiler", "timing", "--", sys.executable, "-c", script).stdout
    assert "reduce_kernel" in text
