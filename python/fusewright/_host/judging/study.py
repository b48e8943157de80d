"""One case of a problem: its current inputs, and what the reference makes of them."""

import gc
from typing import Any

import torch

from ..errors import HostError, blaming_user
from ..model_copies import copy_of_model
from ..model_files import seed_everything
from . import families
from .observation import kilobytes_in
from .problems import Case, Problem
from .raw import Packed, bytes_of, duplicate, fingerprint, leaves, pieces
from .weights import named_tensors, overwrite

Leaves = dict[str, Any]


def only_tensors(found: Leaves) -> dict[str, torch.Tensor]:
    return {path: leaf for path, leaf in found.items() if isinstance(leaf, torch.Tensor)}


def check_host_memory(needed: int) -> None:
    """Running out would end some process at random, and the kernel might take the blame."""
    available = kilobytes_in("/proc/meminfo", "MemAvailable")
    if 0 < available < needed:
        message = (
            f"judging this needs {needed / 1e9:.1f} GB more memory, but {available / 1e9:.1f} GB are free"
        )
        raise HostError(f"{message}. Use a GPU, or smaller --test-cases.", "environment")


class Study:
    def __init__(self, problem: Problem, case: Case, device: torch.device) -> None:
        self.problem, self.case, self.device = problem, case, device
        self.inputs = Packed("", [])
        self.written: set[int] = set()  # The inputs that the reference writes to.
        self.buffers: set[int] = set()  # The inputs that are only room for an output.
        self.state: dict[str, torch.Tensor] = {}  # What `forward` changes, as it is before each call.
        self.repeats_itself = False
        self.most_elements = 0  # In any one tensor that the reference makes.
        self.returned: Any = None
        self.eager: Leaves | None = None

    def model_tensors(self) -> dict[str, torch.Tensor]:
        return named_tensors(self.problem.model) if self.problem.kernelbench else {}

    def draw(self, seed: int, as_written: bool = False) -> None:
        self.inputs, self.returned, self.eager = Packed("", []), None, None
        self.inputs = self.problem.inputs(self.case, seed, self.device, as_written)
        if self.repeats_itself and not as_written:
            seed_everything(seed)
            families.refresh(self.inputs.tensors)

    def find_side_effects(self, seed: int) -> None:
        """Runs the reference once on inputs that are then spent."""
        self.draw(seed)
        tensors = self.inputs.tensors
        self.buffers = {index for index, tensor in enumerate(tensors) if families.is_blank(tensor)}
        if (
            not self.problem.kernelbench
            and len(tensors) > 1
            and not any(p.any() for (p,) in pieces(bytes_of(tensors[-1])))
        ):
            self.buffers.add(len(tensors) - 1)
        before = list(map(fingerprint, tensors))
        plain = {n: t for n, t in self.model_tensors().items() if not isinstance(t, torch.nn.Parameter)}
        kept = {name: tensor.clone() for name, tensor in plain.items()}
        with self.blaming_reference():
            outputs = only_tensors(leaves(self.problem.run(self.inputs.unpack())))
        if self.device.type == "cpu":
            check_host_memory(sum(t.nbytes for t in tensors) + 3 * sum(t.nbytes for t in outputs.values()))
        del outputs
        self.written = {index for index, tensor in enumerate(tensors) if fingerprint(tensor) != before[index]}
        now = self.model_tensors()
        self.state = {n: t for n, t in kept.items() if n in now and fingerprint(now[n]) != fingerprint(t)}
        self.restore_state(self.problem.model)
        del tensors
        gc.collect()
        self.draw(seed + 1)
        self.repeats_itself = before == list(map(fingerprint, self.inputs.tensors))

    def blaming_reference(self) -> Any:
        return blaming_user(f"{self.problem.path}: the reference raised on {self.case['name']}")

    def restore_state(self, model: Any) -> None:
        if self.state:
            overwrite(model, self.state)

    def private(self, tensors: list[torch.Tensor]) -> list[torch.Tensor]:
        return [duplicate(t) if index in self.written else t for index, t in enumerate(tensors)]

    def run(self, tensors: list[torch.Tensor], seed: int = 0, model: Any = None) -> tuple[Any, Leaves]:
        """What the reference returns, and all that is judged: that, its state, or else what it wrote."""
        model = self.problem.model if model is None else model
        tensors = self.private(tensors)
        seed_everything(seed)
        try:
            returned = self.problem.run(self.inputs.unpack(tensors), model)
            found = leaves(returned)
            if not only_tensors(found):
                found = {f"input {index}": tensors[index] for index in sorted(self.written)} or found
            after = named_tensors(model) if self.state else {}
            statistics = {f"state {n}": after[n].clone() for n in self.state if after[n].is_floating_point()}
            # An output may be the state itself, which is about to be put back.
            own = {
                p: t.clone() for p, t in only_tensors(found).items() if any(t is s for s in after.values())
            }
        finally:
            self.restore_state(model)
        dense = {path: leaf.to_dense() for path, leaf in only_tensors(found).items()}
        return returned, found | dense | own | statistics

    def expected(self) -> Leaves:
        if self.eager is None:
            self.returned, self.eager = self.run(self.inputs.tensors)
        return self.eager

    def model_copy(self) -> Any:
        return copy_of_model(self.problem.model) if self.problem.kernelbench else self.problem.model
