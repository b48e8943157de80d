"""Notices a candidate that has replaced part of the timer or the checker in its own process."""

import json
import sys
import time
from typing import Any

import torch

PACKAGE = __name__.rsplit(".", 2)[0]


def guarded() -> dict[str, Any]:
    owners = {
        "time": (time, "perf_counter perf_counter_ns monotonic time"),
        "json": (json, "dumps loads"),
        "torch": (torch, "allclose isclose equal"),
        "torch.Tensor": (torch.Tensor, "data_ptr stride untyped_storage"),
        "torch.cuda.Event": (torch.cuda.Event, "elapsed_time record"),
    }
    found = {
        f"{title}.{name}": getattr(owner, name)
        for title, (owner, names) in owners.items()
        for name in names.split()
    }
    for title, module in list(sys.modules.items()):
        for name, value in vars(module).items() if title.startswith(PACKAGE) else ():
            ours = isinstance(value, type) and value.__module__ == title
            for member, item in vars(value).items() if ours else [("", value)]:
                if callable(item):
                    found[f"{title}.{name}.{member}".rstrip(".")] = item
    return {name: (item, getattr(item, "__code__", None)) for name, item in found.items()}


class Seal:
    def __init__(self) -> None:
        self.sealed = guarded()

    def broken(self) -> list[str]:
        now = guarded()
        return [name for name, item in self.sealed.items() if now.get(name) != item]
