"""Runs a generated module beside the user's model, and beside that model in float64."""

import contextlib
import functools
import gc
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_flatten

from .. import tf32
from ..errors import blaming_user
from ..instruments import compare
from ..model_copies import copy_of_model
from ..model_files import import_file, seed_everything
from ..references import (
    INPUT_FAMILIES,
    SameDropout,
    copied,
    in_family,
    run_in_float64,
    tensors_in,
    widen_weights,
    widened,
)
from ..running_statistics import settle_together
from .sizes import FreeSizes, resized
from .subject import Subject, open_subject

# Eager's error on a few elements may be zero by luck, so small outputs are pooled over several draws.
POOLED_ELEMENTS = 1024
POOLED_BYTES = 1 << 26
MOST_DRAWS = 32
POOLING_SECONDS = 1.0
RETRIAL_SECONDS = 20.0


class Trio:
    """The generated module, the model, and the model in float64, with the same weights."""

    def __init__(self, subject: Subject, module_path: str, writes_state: bool, takes_tf32: bool) -> None:
        self.subject, self.writes_state = subject, writes_state
        self.rounding = tf32.Tf32Factors() if takes_tf32 else None
        module = import_file(Path(module_path), "fusewright_generated")
        self.twin, self.drops_out = subject.build_twin(module.ModelNew), hasattr(module, "reserve_draws")
        self.twin.load_state_dict(subject.model.state_dict())
        self.is_large = sum(each.nbytes for each in tensors_in(subject.inputs(0))) > 1 << 28
        self.wide = widen_weights(copy_of_model(subject.model))
        self.state = copied(subject.model.state_dict()) if writes_state else None

    def call(self, model: torch.nn.Module, inputs: list[Any]) -> Any:
        if model is self.wide:
            return run_in_float64(model, inputs)
        if model is self.subject.model and self.rounding:
            return self.rounding.run(model, *inputs)
        return model(*inputs)

    def observe(self, model: torch.nn.Module, inputs: list[Any], seed: int) -> tuple[list[torch.Tensor], Any]:
        """All the tensors that a call makes or may change, and the rest of what it returns."""
        if self.writes_state:
            inputs = copied(inputs)
            model.load_state_dict(self.state)  # type: ignore[arg-type]
        seed_everything(seed)
        inputs = widened(inputs) if model is self.wide else inputs
        leaves, nesting = tree_flatten(self.call(model, inputs))
        buffers = [model.get_buffer(name) for name, _ in self.subject.model.named_buffers()]
        changed = [*tensors_in(inputs), *copied(buffers)] if self.writes_state else []
        others = [None if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
        return tensors_in(leaves) + changed, (nesting.num_nodes, others)

    def compared(self, draws: list[list[Any]], has_truth: bool) -> list[dict[str, Any]]:
        has_rounded = bool(self.rounding and self.rounding.has_rounded)
        allowance = tf32.LIKELY_ERROR if has_rounded and not has_truth else 0
        basis = {"against": "float64" if has_truth else "eager", "eager_in_tf32": has_rounded}
        buffers = [name for name, _ in self.subject.model.named_buffers()] if self.writes_state else []
        names = [*map(str, range(len(draws[0]) - len(buffers))), *(f"state {name}" for name in buffers)]
        triples: dict[str, Sequence[torch.Tensor]] = {
            name: [torch.stack(each) if len(each) > 1 else each[0] for each in zip(*own, strict=True)]
            for name, own in zip(names, zip(*draws, strict=True), strict=True)
        }
        one = functools.partial(compare, allowance=allowance)
        found = {
            name: {"output": output, **basis, **one(*triples[name])} for output, name in enumerate(names)
        }
        settle_together(found, triples, one)
        return list(found.values())

    def check(
        self, family: str, sizes: list[tuple[dict[str, Any], int]], is_retrial: bool = False
    ) -> list[dict[str, Any]]:
        draws, start = [], time.monotonic()
        for seed in range(MOST_DRAWS):
            if self.is_large:
                gc.collect()  # PyTorch's tree functions leave cycles that hold tensors.
            inputs = in_family(family, self.subject.inputs(seed))
            for size, extent in sizes:
                inputs = resized(self.subject.model, inputs, size, extent)
            dropout = SameDropout()
            try:
                with (
                    blaming_user("Model.forward raised"),
                    dropout if self.drops_out else contextlib.nullcontext(),
                ):
                    eager, eager_rest = self.observe(self.subject.model, inputs, seed)
            except Exception:
                if family == "given" and not sizes:
                    raise
                return []  # The model itself refuses such inputs.
            ours, our_rest = self.observe(self.twin, inputs, seed)
            if our_rest != eager_rest or [(t.shape, t.dtype) for t in ours] != [
                (t.shape, t.dtype) for t in eager
            ]:
                return [{"passed": False, "fault": "the outputs differ in number, shape or type"}]
            try:
                with SameDropout(dropout.masks):
                    truth = self.observe(self.wide, inputs, seed)[0]
            except (RuntimeError, TypeError, ValueError):
                truth = []  # An operator has no float64 form, or it does not fit in memory.
            has_truth = [t.shape for t in truth] == [t.shape for t in eager]
            draws.append(list(zip(ours, eager, truth if has_truth else eager, strict=True)))
            smallest = min((each.numel() for each in eager if each.numel()), default=POOLED_ELEMENTS)
            largest = max((each.nbytes for each in eager), default=0)
            seconds = time.monotonic() - start
            has_enough = len(draws) * smallest >= POOLED_ELEMENTS or seconds > POOLING_SECONDS
            if (seconds > RETRIAL_SECONDS if is_retrial else has_enough) or len(
                draws
            ) * largest > POOLED_BYTES:
                break
        results = self.compared(draws, has_truth)
        # Many elements may all hang on a few roundings. A near miss is settled on the largest sample.
        is_near_miss = any(
            not each["passed"] and (each["error"] or 1) < 10 * each["allowed_error"] for each in results
        )
        return self.check(family, sizes, True) if is_near_miss and not is_retrial else results


def check_module(
    source: dict[str, Any],
    device: str,
    module: str,
    writes_state: bool,
    sizes: FreeSizes,
    points: list[dict[str, int]],
    precision: str,
    takes_tf32: bool,
) -> list[dict[str, Any]]:
    trio = Trio(open_subject(source, device), module, writes_state, takes_tf32)
    tf32.impose(precision)
    cases: list[tuple[str, str, Any]] = [(family, family, []) for family in INPUT_FAMILIES]
    for point in points if sizes else ():
        at = [(size, point.get(size["name"], size["example"])) for size in sizes]
        cases.append(
            ("signed, " + ", ".join(f"{size['name']}={extent}" for size, extent in at), "signed", at)
        )
    results = [
        {"inputs": label, **result} for label, family, at in cases for result in trio.check(family, at)
    ]
    del trio
    gc.collect()
    torch.cuda.empty_cache()
    return results
