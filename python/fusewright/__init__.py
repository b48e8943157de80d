"""Fusewright makes PyTorch models fast on your own hardware, and proves it."""

from collections.abc import Callable
from typing import Any, TypeVar

from ._api import Evaluation, FusewrightError, Generated, evaluate, generate

__all__ = ["Evaluation", "FusewrightError", "Generated", "evaluate", "generate", "tap"]

_Value = TypeVar("_Value")
_tap_listeners: list[Callable[[Any, str], None]] = []


def tap(value: _Value, name: str) -> _Value:
    """Returns `value`. Under `fusewright prepare`, it also becomes something that `verify` compares."""
    for listener in _tap_listeners:
        listener(value, name)
    return value
