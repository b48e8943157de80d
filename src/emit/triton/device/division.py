import triton
import triton.language as tl


@triton.jit
def truncated_div(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    """Dividing by zero gives zero."""
    return tl.where(b == 0, 0, a // tl.where(b == 0, 1, b).to(b.dtype)).to(a.dtype)


@triton.jit
def truncated_rem(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return a % tl.where(b == 0, 1, b).to(b.dtype)


@triton.jit
def floor_div(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return truncated_div(a, b) - ((truncated_rem(a, b) != 0) & ((a < 0) != (b < 0))).to(a.dtype)


@triton.jit
def floor_mod(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    remainder = truncated_rem(a, b)
    return tl.where((remainder != 0) & ((a < 0) != (b < 0)), remainder + b, remainder)
