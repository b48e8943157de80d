import pytest

pytestmark = pytest.mark.gpu


def test_streams_memory_and_faults(judge):
    expected = {
        "double triton": ("passed", None, ""),
        "double joined_stream": ("passed", None, ""),
        "double loose_stream": ("rejected", "streams", "still running"),
        "double synchronises": ("passed", None, ""),
        "double decoy": ("passed", None, ""),
        "double on_the_host": ("wrong", "structure", "on cpu"),
        "double takes_all_memory": ("out_of_memory", None, ""),
        "double ahead": ("rejected", "streams", "before the call"),
        "double faults": ("gpu_fault", None, "illegal memory access"),
    }
    cases = judge.gallery("gpu/kernel.py", expected, "--profile")
    assert [launch["name"] for launch in cases["double triton"]["launches"]] == ["double"]
    assert cases["double triton"]["own_share"] == 1
    assert cases["double decoy"]["repeats_reference"]


def test_a_bare_cuda_file_is_judged_and_timed(judge):
    reference = judge.write("reference.py", "def ref_kernel(x):\n    return x * 2\n")
    report = judge.gpumode(judge.fixtures / "gpu/double.cu", "--reference", reference, "--benchmark")
    assert report["cases"][0]["benchmark"]["kernel"]["activities"][0]["name"].startswith("scale(")
