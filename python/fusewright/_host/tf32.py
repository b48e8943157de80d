"""PyTorch's settings for TF32, and eager's answer when it takes all the freedom that they give."""

from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from .references import LightMode

# Where each operator has its two factors.
FIRST_FACTOR = {"convolution": 0, "mm": 0, "bmm": 0, "addmm": 1, "baddbmm": 1, "addbmm": 1}
# About eager's error with TF32, for when there is no float64 result to measure it by.
LIKELY_ERROR = 1e-3


def impose(precision: str) -> None:
    """Overrides what a model's own file has set, so it comes after that has run."""
    if precision != "match":
        # These older flags also set the newer ones. PyTorch raises if the two kinds disagree.
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = precision == "tf32"


def allowed_now() -> dict[str, bool]:
    cudnn: Any = torch.backends.cudnn
    return {
        "convolutions": cudnn.conv.fp32_precision == "tf32",
        "matmuls": torch.backends.cuda.matmul.fp32_precision == "tf32",
    }


def place_of_rounded_factors(func: Any, args: Any) -> int | None:
    """Of the first of two arguments, if the settings let a GPU round them."""
    name = func.overloadpacket.__name__.removesuffix("_")
    place = FIRST_FACTOR.get(name) if func.namespace == "aten" else None
    if place is None or not allowed_now()["convolutions" if name == "convolution" else "matmuls"]:
        return None
    factors = args[place : place + 2]
    return place if all(t.dtype == torch.float32 and t.layout == torch.strided for t in factors) else None


def to_ten_bits(tensor: torch.Tensor) -> torch.Tensor:
    dropped = 13
    bits = tensor.view(torch.int32).add(1 << (dropped - 1)).bitwise_and_(-1 << dropped)
    return bits.view(torch.float32).masked_fill_(tensor.isnan(), torch.nan)


class Tf32Factors(LightMode):
    """Rounds wherever the libraries may, whether or not they would for this shape or device."""

    def __init__(self) -> None:
        super().__init__()
        self.has_rounded = False

    def run(self, function: Any, *arguments: Any) -> Any:
        with self:
            if not allowed_now()["matmuls"]:
                return function(*arguments)
            with sdpa_kernel(SDPBackend.MATH):  # The other kinds hide their matmuls.
                return function(*arguments)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (place := place_of_rounded_factors(func, args)) is not None:
            args = (*args[:place], *map(to_ten_bits, args[place : place + 2]), *args[place + 2 :])
            self.has_rounded = True
        return func(*args, **(kwargs or {}))
