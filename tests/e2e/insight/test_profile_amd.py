"""The listings are real compiler output. The tables are made up, in the layouts that rocprof documents."""

import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).parent / "reports/planted.cl"
TRACE = (SOURCE.parent / "rocprofv3_trace.csv").read_text()


def analysed(fusewright, text, *flags):
    (fusewright.folder / "profile.txt").write_text(text)
    return fusewright.json("profile", "analyze", "profile.txt", *flags)


def first_findings(report):
    return {
        kernel["name"]: [finding["id"] for finding in kernel["findings"][:1]] for kernel in report["kernels"]
    }


@pytest.mark.parametrize("chip", ["gfx90a", "gfx942"])
def test_a_listing_shows_planted_faults_and_the_compilers_occupancy(fusewright, chip):
    flags = f"-x cl -target amdgcn-amd-amdhsa -mcpu={chip} -nogpulib -O3 -S -o -".split()
    listing = subprocess.run(["clang-19", *flags, SOURCE], check=True, capture_output=True, text=True).stdout
    report = analysed(fusewright, listing)
    assert first_findings(report) == {
        "clean_copy": [],
        "spills": ["register-spills"],
        "low_occupancy": ["low-occupancy"],
        "matrix_cores": [],
    }
    for kernel in report["kernels"]:
        assert kernel["occupancy"]["theoretical"] * 8 == kernel["metrics"]["isa.waves_per_simd"]
    assert not analysed(fusewright, listing[: len(listing) // 2])["complete"]


def test_a_kernel_trace_is_a_timeline(fusewright):
    assert "--gpu" in analysed(fusewright, TRACE)["warnings"][0]
    report = analysed(fusewright, TRACE, "--gpu", "MI300X")
    (kernel,) = report["kernels"]
    assert (kernel["launches"], kernel["time_us"], kernel["grid"]) == (2, 200, [8, 2, 1])
    assert first_findings(report) == {"scan": ["small-grid"]}
    assert report["timeline"]["longest_gaps"][0]["length_us"] == 300


@pytest.mark.parametrize("table", ["rocprofv3_counters.csv", "rocprof_counters.csv"])
def test_counters_read_alike_in_each_layout(fusewright, table):
    report = fusewright.json("profile", "analyze", SOURCE.parent / table)
    assert first_findings(report) == {"transpose": ["bank-conflicts"], "copy": []}
    kernel = report["kernels"][0]
    assert (kernel["time_us"], kernel["registers"], kernel["grid"]) == (200, 24, [65536, 1, 1])
    assert kernel["throughput"]["dram_bytes_per_second"] == pytest.approx(2**26 / 200e-6)


def test_dispatches_alike_are_averaged_after_their_units_are_summed(fusewright):
    rows = ["Dispatch_Id,Kernel_Name,Counter_Name,Counter_Value", "1,k,WAVES,3", "1,k,WAVES,5", "2,k,WAVES,2"]
    (kernel,) = analysed(fusewright, "\n".join(rows))["kernels"]
    assert (kernel["launches"], kernel["metrics"]) == (2, {"WAVES": 5})
