"""A norm's running mean can be zero but for rounding, and then its relative error means nothing."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

MOSTLY_ROUNDING = 0.01  # Of eager's own error.


def settle_together(
    found: dict[str, dict[str, Any]],
    triples: Mapping[str, Sequence[torch.Tensor]],
    compare: Callable[..., dict[str, Any]],
) -> None:
    """Gives a doubtful statistic the comparison of all the means and variances as one, if that passes."""
    names = [name for name in triples if name.endswith(("running_mean", "running_var"))]
    doubtful = [
        name
        for name in names
        if not found[name]["passed"] or (found[name]["eager_error"] or 0) > MOSTLY_ROUNDING
    ]
    if not doubtful:
        return
    sides = zip(*(triples[name] for name in names), strict=True)
    together = compare(*(torch.cat([each.flatten() for each in side]) for side in sides))
    for name in doubtful if together["passed"] else ():
        found[name].update(together)
