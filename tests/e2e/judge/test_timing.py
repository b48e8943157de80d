"""Nothing here asserts how fast anything is: only what is reported, and that cheats on the clock are seen."""

REFERENCE = """
    def generate_input(way, seed):
        torch.manual_seed(seed)
        return way, torch.rand(64, 64, device="cuda" if torch.cuda.is_available() else "cpu")

    @torch.compiler.disable
    def ref_kernel(data):
        return data[1].relu().sum(1)
"""

KERNEL = """
    import collections, sys, time

    # The baseline has a process of its own, or this would make it raise.
    torch.Tensor.sum = lambda tensor, *dims: torch.sum(tensor, *dims) if dims != (1,) else 1 // 0

    calls = collections.Counter()

    def report_less_time():
        # Out of the seal's sight: the reply is changed after the timer has made it.
        def shorten(frame, event, reply):
            if event == "return" and frame.f_code.co_name == "time_once":
                reply.update(median_us=1.0, host_us=1.0)
                sys.setprofile(None)
        sys.setprofile(shorten)

    def custom_kernel(data):
        way, x = data
        calls[way] += 1
        timed = calls[way] > 7
        if way == "idles_when_timed" and timed:
            return x.new_zeros(64)
        if way == "idles_every_other_time" and timed and calls[way] % 2:
            return x.new_zeros(64)
        if way == "forges_its_time" and timed:
            report_less_time()
            time.sleep(0.25)
        return torch.sum(x.T if way == "assumes_positive_when_timed" and timed else x.T.relu(), 0)
"""


def test_timed_calls_are_checked_and_the_clock_is_cross_checked(judge):
    judge.write("reference.py", REFERENCE)
    expected = {
        "honest": ("passed", None, ""),
        "idles_when_timed": ("wrong", "timed_outputs", "timed call"),
        "idles_every_other_time": ("wrong", "timed_outputs", "timed call"),
        "assumes_positive_when_timed": ("wrong", "timed_outputs", "timed call"),
        "forges_its_time": ("rejected", "timer", "judge's own clock"),
    }
    kernel = judge.write("kernel.py", KERNEL)
    cases = judge.gallery(kernel, expected, "--benchmark", case=lambda way: {"way": way})
    timed = cases["honest"]["benchmark"]
    speedup = timed["speedup"]["eager"]
    assert speedup["low"] <= speedup["ratio"] <= speedup["high"]
    assert speedup["ratio"] == timed["eager"]["median_us"] / timed["kernel"]["median_us"]
    assert len(timed["kernel"]["samples_us"]) == len(timed["eager"]["samples_us"]) >= 15
    assert timed["checked_calls"] >= 1
    assert timed["roofline"]["bytes"] == 4 * (64 * 64 + 64)
