"""Fusewright makes PyTorch models fast on your own hardware, and proves it."""

from ._api import Evaluation, FusewrightError, Generated, evaluate, generate

__all__ = ["Evaluation", "FusewrightError", "Generated", "evaluate", "generate"]
