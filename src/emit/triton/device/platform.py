import triton  # noqa: F401
import triton.language as tl  # noqa: F401
from triton.language.extra import libdevice  # noqa: F401
