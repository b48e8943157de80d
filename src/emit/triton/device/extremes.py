import triton
import triton.language as tl


@triton.jit
def or_nan(extreme: tl.tensor, values: tl.tensor, keep_dims: tl.constexpr) -> tl.tensor:
    """tl.max and tl.min skip NaN, where PyTorch lets it win."""
    has_nan = tl.max((values != values).to(tl.int32), -1, keep_dims=keep_dims) != 0
    return tl.where(has_nan, float("nan"), extreme)
