"""Times a generated module beside the user's own model, in eager mode and under torch.compile."""

import functools
from pathlib import Path
from typing import Any

import torch
from torch._inductor import config as inductor_config

from .. import tf32
from ..errors import blaming_user, describe
from ..instruments import plain_read_us, time_call
from ..model_files import import_file
from .subject import Subject, open_subject

# These skip trial builds of the C++ compiler, and change no kernel.
QUICK_START = {"cpp.vec_isa_ok": True, "cpp_cache_precompile_headers": False}


class Race:
    def __init__(self, subject: Subject, precision: str) -> None:
        self.subject, self.inputs, self.precision = subject, subject.inputs(0), precision
        tf32.impose(precision)
        self.runners: dict[str, Any] = {"eager": subject.model}
        self.compile_failure = None
        with blaming_user("Model.forward raised"):
            subject.model(*self.inputs)
        for settings in (QUICK_START, {}):
            try:
                with inductor_config.patch(settings):
                    compiled = torch.compile(subject.model, dynamic=False)
                    compiled(*self.inputs)
                self.runners["torch_compile"] = compiled
                break
            except Exception as error:
                self.compile_failure = describe(error).splitlines()[-1][:300]
                torch.compiler.reset()
        torch.cuda.empty_cache()


races: list[Race] = []


def get_ready(source: dict[str, Any], device: str, precision: str) -> None:
    """Called early, since torch.compile takes longer than all the rest of `generate`."""
    races.append(Race(open_subject(source, device), precision))


def time_module(module: str, least_bytes: int) -> dict[str, Any]:
    race = races.pop()
    device = race.subject.device
    twin = race.subject.build_twin(import_file(Path(module), "fusewright_generated").ModelNew)
    tf32.impose(race.precision)
    runners = {"module": twin, **race.runners}
    times = {
        name: time_call(functools.partial(run, *race.inputs), device, min_runs=3, seconds=0.3)
        for name, run in runners.items()
    }
    return {
        "times": times,
        "compile_failure": race.compile_failure,
        "plain_read_us": plain_read_us(least_bytes, device),
    }
