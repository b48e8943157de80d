import triton
import triton.language as tl


@triton.jit
def to_tf32(x: tl.tensor) -> tl.tensor:
    """Rounds to nearest, except what is not finite or would cease to be."""
    rounded = ((x.to(tl.int32, bitcast=True) + 0x1000) & -0x2000).to(tl.float32, bitcast=True)
    return tl.where(tl.abs(x) < 3.4e38, rounded, x)


@triton.jit
def split_dot(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    """A float32 product from three TF32 ones. Tensor cores cut off digits as they add, so the caller adds."""
    a_high, b_high = to_tf32(a), to_tf32(b)
    small = tl.dot(a - a_high, b_high, input_precision="tf32")
    small = tl.dot(a_high, b - b_high, small, input_precision="tf32")
    # The low part of an infinity is NaN, and the high parts alone give the answer.
    return tl.dot(a_high, b_high, tl.where(small == small, small, 0.0), input_precision="tf32")
