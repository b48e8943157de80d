"""Copies a model, its lambdas and hooks included.

`deepcopy` shares functions, so one that has captured a layer would go on calling the original's.
"""

import contextlib
import copy
from types import CellType, FunctionType
from typing import Any

import torch


class Rebinding:
    """Gives a value with `copies` in place of their originals, or the value itself if it holds none."""

    def __init__(self, copies: dict[int, Any]) -> None:
        self.copies = copies
        self.seen: list[Any] = []  # Kept alive, so that no other object takes an id in `copies`.

    def __call__(self, value: Any) -> Any:
        if id(value) not in self.copies:
            self.seen.append(value)
            self.copies[id(value)] = value  # Ends a cycle.
            self.copies[id(value)] = self.rebuilt(value)
        return self.copies[id(value)]

    def changes(self, *values: Any) -> bool:
        return any(self(each) is not each for each in values)

    def rebuilt(self, old: Any) -> Any:
        new: Any = old
        if isinstance(old, FunctionType) and self.changes(
            old.__defaults__, old.__closure__, old.__kwdefaults__
        ):
            new = FunctionType(
                old.__code__, old.__globals__, None, self(old.__defaults__), self(old.__closure__)
            )
            new.__kwdefaults__ = self(old.__kwdefaults__)
            vars(new).update(vars(old))
        elif isinstance(old, CellType):
            with contextlib.suppress(ValueError):  # It is empty.
                new = CellType(self(old.cell_contents)) if self.changes(old.cell_contents) else old
        elif isinstance(old, dict) and self.changes(*old.values()):
            new = copy.copy(old)
            new.update({key: self(each) for key, each in old.items()})
        elif type(old) in (list, tuple) and self.changes(*old):
            new = type(old)(map(self, old))
        return new


def copy_of_model(model: torch.nn.Module) -> torch.nn.Module:
    copies: dict[int, Any] = {}
    twin = copy.deepcopy(model, copies)
    rebound = Rebinding(copies)
    for module in twin.modules():
        vars(module).update({name: rebound(value) for name, value in vars(module).items()})
    return twin
