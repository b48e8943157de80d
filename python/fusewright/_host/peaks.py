"""Times the copies and matrix products from which a machine's own peaks are worked out."""

import torch

from .baseline import chosen_device
from .instruments import plain_read_us, time_call

DTYPES = {
    "fp64": torch.float64,
    "fp32": torch.float32,
    "tf32": torch.float32,
    "fp16": torch.float16,
    "bf16": torch.bfloat16,
    "fp8": torch.float8_e4m3fn,
    "int8": torch.int8,
}


def transfer_us(byte_count: int, gpu: int | None) -> dict[str, float]:
    device = chosen_device(gpu)
    source = torch.rand(byte_count // 4, device=device)
    target = torch.empty_like(source)
    copy_us = time_call(lambda: target.copy_(source), device)["median_us"]
    return {"copy": copy_us, "read": plain_read_us(byte_count, device)}


def product_us(math: str, side: int, gpu: int | None) -> float | None:
    """None if PyTorch has no such product on this device."""
    device = chosen_device(gpu)
    torch.backends.cuda.matmul.fp32_precision = "tf32" if math == "tf32" else "ieee"
    left, right = (torch.randn(side, side, device=device).to(DTYPES[math]) for _ in range(2))
    one = torch.ones((), device=device)

    def product() -> torch.Tensor:
        if math == "fp8":
            return torch._scaled_mm(left, right.T, one, one, out_dtype=torch.bfloat16)
        return torch._int_mm(left, right.T) if math == "int8" else left @ right.T

    try:
        product()
    except (RuntimeError, ValueError):
        return None
    return float(time_call(product, device, warm_up_runs=1, min_runs=3, seconds=0.1)["median_us"])
