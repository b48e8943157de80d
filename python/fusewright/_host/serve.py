"""Answers the program's requests, one JSON object to a line, on descriptor 3."""

import gc
import importlib
import json
import math
import os
import socket
import sys
import traceback
from typing import Any

from .errors import HostError, describe, is_out_of_host_memory


def without_special_floats(value: Any) -> Any:
    """JSON has no NaN or infinity, so they travel as null."""
    if isinstance(value, dict):
        return {key: without_special_floats(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_special_floats(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def import_torch() -> None:
    try:
        import torch
    except Exception as error:
        advice = "Install it with `pip install torch`, or set FUSEWRIGHT_PYTHON to a Python that has it."
        raise HostError(
            f"{sys.executable} cannot import PyTorch ({error}). {advice}", "environment"
        ) from None
    if torch.__version__ < "2.11.0a0":
        advice = "Run `pip install --upgrade torch`."
        raise HostError(f"PyTorch {torch.__version__} is older than 2.11. {advice}", "environment")
    torch.set_grad_enabled(False)


def answer(request: dict[str, Any]) -> dict[str, Any]:
    try:
        module, function = request["function"].rsplit(".", 1)
        if request["function"] != "machine.python":
            import_torch()
        result = getattr(importlib.import_module(f"{__package__}.{module}"), function)(**request["arguments"])
        return {"result": without_special_floats(result)}
    except HostError as error:
        return {"error": str(error), "kind": error.kind}
    except Exception as error:
        if is_out_of_host_memory(error):
            return {"error": f"the machine's memory ran out:\n{describe(error)}", "kind": "environment"}
        if "out of memory" in str(error):
            return {"error": f"the GPU is full: {str(error).splitlines()[0]}", "kind": "environment"}
        return {"error": traceback.format_exc(), "kind": "internal"}


def main() -> None:
    # Full collections of PyTorch's own objects would take a tenth of the time to start.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    os.set_inheritable(3, False)
    with socket.socket(fileno=3) as channel, channel.makefile("rb") as requests:
        for line in requests:
            reply = json.dumps(answer(json.loads(line)), ensure_ascii=False)
            channel.sendall(reply.encode(errors="replace") + b"\n")
    os._exit(0)
