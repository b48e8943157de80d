"""Asks whether a problem's own inputs and rule can tell a real answer from a trivial one."""

from collections.abc import Callable

import torch

from .differences import kernelbench_rule, outside
from .raw import with_leaves
from .study import Study

Tensors = dict[str, torch.Tensor]
NEARLY_ALL = 0.999


def trivial_answers_that_pass(study: Study, eager: Tensors, another_draws: Tensors) -> list[str]:
    def like_input(path: str) -> torch.Tensor | None:
        wanted = (eager[path].shape, eager[path].dtype)
        inputs = [t for index, t in enumerate(study.inputs.tensors) if index not in study.buffers]
        return next((tensor for tensor in inputs if (tensor.shape, tensor.dtype) == wanted), None)

    answers: dict[str, Callable[[str], torch.Tensor | None]] = {
        "zeros": lambda path: torch.zeros_like(eager[path]),
        "a constant": another_draws.get,
        "the input": like_input,
    }
    passing = []
    for name, answer in answers.items():
        values = {p: v for p in eager if (v := answer(p)) is not None and v.shape == eager[p].shape}
        if values and len(values) == len(eager) and passes(study, values, eager, name == "a constant"):
            passing.append(name)
    return passing


def passes(study: Study, values: Tensors, eager: Tensors, nearly: bool) -> bool:
    if study.problem.checker and "tolerance" not in study.case:
        return checker_objection(study, values) is None
    for path, expected in eager.items():
        missed, _ = outside(
            values[path], expected, study.case.get("tolerance") or kernelbench_rule(expected.dtype)
        )
        if missed > nearly * (1 - NEARLY_ALL) * expected.numel():
            return False
    return True


def checker_objection(study: Study, values: Tensors) -> str | None:
    """A checker that raises on an answer has not accepted it."""
    filling = study.expected() | values
    arguments = study.inputs.unpack(study.private(study.inputs.tensors))
    output = None if study.returned is None else with_leaves(study.returned, filling)
    try:
        return study.problem.checker_objects(arguments, output)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        return f"check_implementation raised {type(error).__name__}: {error}"
