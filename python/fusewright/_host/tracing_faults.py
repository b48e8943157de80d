"""Mends what PyTorch gets wrong while it traces."""

import functools
from typing import Any


@functools.cache
def mend_tracing() -> None:
    """PyTorch 2.11 gives a traced LSTM's last states one dimension more than eager does."""
    from torch._decomp import decompositions

    one_layer: Any = decompositions.one_layer_lstm

    def mended(sequence: Any, first: Any, *arguments: Any, **options: Any) -> Any:
        outputs, last = one_layer(sequence, first, *arguments, **options)
        return outputs, tuple(state.reshape(like.shape) for state, like in zip(last, first, strict=True))

    decompositions.one_layer_lstm = mended  # type: ignore[assignment]
