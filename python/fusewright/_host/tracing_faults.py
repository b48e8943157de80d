"""Mends what PyTorch gets wrong, or does slowly, while it traces."""

import functools
from collections.abc import Callable
from typing import Any

from torch.utils._pytree import tree_map


def with_shortcut(one_layer: Callable[..., Any]) -> Callable[..., Any]:
    """To learn a recurrent layer's shapes, PyTorch takes every step, which fixes their number and can take
    minutes. PyTorch 2.11 also gives an LSTM's last states one dimension more than eager does."""
    from torch._subclasses import FakeTensor
    from torch.fx.experimental.proxy_tensor import get_proxy_mode

    def mended(sequence: Any, first: Any, *arguments: Any, **options: Any) -> Any:
        if isinstance(sequence, FakeTensor) and get_proxy_mode() is None:
            features = (first[0] if isinstance(first, tuple) else first).shape[-1]
            last = tree_map(lambda state: state.new_empty(state.shape), first)
            return sequence.new_empty(*sequence.shape[:2], features), last
        outputs, last = one_layer(sequence, first, *arguments, **options)
        return outputs, tree_map(lambda state, like: state.reshape(like.shape), last, first)

    return mended


@functools.cache
def mend_tracing() -> None:
    from torch._decomp import decompositions

    for name in ("one_layer_rnn", "one_layer_lstm"):
        setattr(decompositions, name, with_shortcut(getattr(decompositions, name)))
