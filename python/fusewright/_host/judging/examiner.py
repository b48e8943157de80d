"""Holds the reference, makes the inputs and measures the answers. It never imports a candidate."""

import contextlib
import functools
import gc
import importlib
from collections.abc import Callable
from typing import Any

import torch

from .. import instruments, tf32
from ..errors import HostError
from ..model_files import seed_everything
from . import appeals, audit, differences, families, gpu_memory, no_gpu, sources, weights
from .arena import Sender, padded
from .comparing import Comparing
from .observation import Operators
from .problems import Case, Problem
from .raw import fingerprint, layout_of, pieces, same_bytes, span_bytes
from .study import Study, only_tensors

Tensors = dict[str, torch.Tensor]
LARGEST_APPEAL = 1 << 28  # Elements. An appeal keeps several copies of the data.


class Examiner:
    problem: Problem
    counter: Any
    device: torch.device
    precision: str
    sender: Sender
    study: Study
    comparing: Comparing
    order: dict[str, Any]
    state_names: dict[str, str]  # The contender's name for each tensor of state that it has.
    expected_layouts: dict[str, Any]
    finite_as_given: bool
    answers_seen: set[tuple[int, ...]]
    previous_sample: dict[str, torch.Tensor]


this = Examiner()


def request(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def answer(**arguments: Any) -> Any:
        try:
            return function(**arguments)
        except (torch.OutOfMemoryError, MemoryError) as error:
            raise HostError(f"the judge ran out of memory: {str(error)[:200]}", "environment") from None
        finally:
            gc.collect()  # PyTorch's tree utilities leave cycles, which may hold gigabytes.

    return answer


def load(path: str, kernelbench: bool, modules: dict[str, str], count_flops: bool) -> dict[str, Any]:
    # It takes a second to import.
    this.counter = importlib.import_module("..operator_work", __package__) if count_flops else None
    sources.prepare_imports(modules)
    this.problem = Problem(path, kernelbench)
    gc.freeze()  # Keeps later collections quick.
    return {
        "has_factory": this.problem.factory is not None,
        "has_checker": this.problem.checker is not None,
        "torch": str(torch.__version__),
        "rocm": torch.cuda.get_device_name() if torch.version.hip and torch.cuda.is_available() else None,
    }


def default_cases(seed: int) -> list[Case]:
    this.problem.construct({}, seed)
    return this.problem.default_cases()


def construct(case: Case, seed: int) -> str | None:
    return this.problem.construct(case, seed)


@request
def place(gpu: int | None, mode: str, precision: str) -> list[dict[str, Any]]:
    if gpu is not None and not torch.cuda.is_available():
        raise HostError("this PyTorch cannot use the GPU. Run `fusewright doctor`.", "environment")
    this.device, this.precision = sources.choose_device(gpu), precision
    tf32.impose(precision)
    if not hasattr(this, "sender"):
        this.sender = Sender(this.device)
    if not this.problem.kernelbench:
        return []
    this.problem.model.to(this.device).train(mode == "train")
    return weights.inventory(this.problem.model)


def returned_tensors(found: dict[str, Any]) -> Tensors:
    return {path: tensor for path, tensor in only_tensors(found).items() if not path.startswith("state ")}


def is_random(eager: Tensors, draws: bool) -> bool:
    """Atomics also make two runs differ, but only by rounding."""
    for path, again in returned_tensors(this.study.run(this.study.inputs.tensors, seed=1)[1]).items():
        if again.shape != eager[path].shape:
            return True
        change = instruments.compare(again, eager[path], eager[path])
        if (
            change["error"] > (1e-5 if draws else 0.05)
            or change["mismatches"] > (not draws) * again.numel() / 20
        ):
            return True
    return False


@request
def open_case(case: Case, seed: int, memory_limit: int) -> dict[str, Any]:
    """Learns what the reference does. The reply is what `Trials::facts` of src/judge/trials.h gives."""
    study = this.study = Study(this.problem, case, this.device)
    this.answers_seen, this.previous_sample = set(), {}
    study.find_side_effects(seed)
    with study.blaming_reference():
        with Operators(this.counter) as operators:
            another_draws = returned_tensors(study.expected())
        gc.collect()
        study.draw(seed // 2, as_written=not study.repeats_itself)
        eager = returned_tensors(study.expected())
        if not eager:
            raise HostError(f"{this.problem.path}: the reference neither returns a tensor nor writes to one.")
        random = is_random(eager, operators.draws)
    study.most_elements = operators.most_elements
    if this.problem.checker and not random and (objection := audit.checker_objection(study, eager)):
        raise HostError(
            f"{this.problem.path}: check_implementation refuses the reference itself: {objection}"
        )
    may_round = operators.may_round and (this.device.type == "cuda" or this.precision == "tf32")
    uses_tf32 = may_round and any(t.dtype == torch.float32 for t in eager.values())
    this.finite_as_given = all_finite(eager)
    this.comparing = Comparing(study, uses_tf32, memory_limit)
    this.expected_layouts = {path: layout_of(tensor) for path, tensor in eager.items()}
    inputs = [tensor for index, tensor in enumerate(study.inputs.tensors) if index not in study.buffers]
    held = list(study.model_tensors().values())
    output_elements = sum(tensor.numel() for tensor in eager.values())
    sums = [size for tensor in inputs for size in tensor.shape] + [
        t[0].numel() for t in held if t.dim() and len(t)
    ]
    return {
        "random": random,
        "trivial_answers": audit.trivial_answers_that_pass(study, eager, another_draws),
        "operators": operators.ran,
        "bytes": sum(min(t.nbytes, span_bytes(layout_of(t))) for t in (*inputs, *held, *eager.values())),
        "most_elements": operators.most_elements,
        "output_elements": output_elements,
        "longest_sum": max([*sums, sum(map(torch.Tensor.numel, inputs)) // max(output_elements, 1)]),
        "state": list(study.state),
        "frame": study.inputs.frame,
        "layouts": list(map(layout_of, study.inputs.tensors)),
        "stand_in": no_gpu.standing_in,
    }


def release(wanted_bytes: int | None = None) -> None:
    """Gives back the memory that can be had again."""
    this.study.returned = this.study.eager = None
    if this.device.type == "cuda":
        gpu_memory.release_if_short(wanted_bytes)


def set_aside() -> None:
    this.study.inputs.tensors.clear()
    gc.collect()
    release()


@request
def vary_weights(names: list[str], seed: int) -> None:
    seed_everything(seed)
    weights.vary(this.problem.model, names)
    now = this.study.model_tensors()
    this.study.state = {name: now[name].clone() for name in this.study.state}


@request
def send_weights(peer: int, names: list[str]) -> dict[str, Any]:
    tensors = this.study.model_tensors()
    return this.sender.send(peer, [tensors[name].detach() for name in names])


def all_finite(tensors: Tensors) -> bool:
    floats = [tensor for tensor in tensors.values() if tensor.is_floating_point()]
    return all(differences.widest(piece).isfinite().all() for tensor in floats for (piece,) in pieces(tensor))


@request
def draw(family: str, seed: int, as_written: bool) -> str | None:
    """Makes the next inputs, or says why this family has none that are fair."""
    study = this.study
    study.draw(seed, as_written)
    if family == "given":
        return None
    seed_everything(seed + 1)
    if not families.move_into(family, study.inputs.tensors):
        return "there are no float inputs"
    try:
        eager = returned_tensors(study.expected())
    except torch.OutOfMemoryError:
        raise
    except Exception:
        return "the reference refuses them"
    if this.finite_as_given and not all_finite(eager):
        return "the reference is not finite on them"
    if this.problem.checker and audit.checker_objection(study, eager):
        return "check_implementation refuses the reference on them"
    return None


@request
def send_inputs(peer: int, state_names: dict[str, str], seed: int) -> dict[str, Any]:
    """The order for one call."""
    study, this.state_names = this.study, state_names
    state = [study.state[name] for name in state_names]
    layouts = [*this.expected_layouts.values(), *map(layout_of, state)]
    needed = sum(padded(span_bytes(layout)) for layout in layouts)
    largest_input = max((tensor.nbytes for tensor in study.inputs.tensors), default=0)
    # An output's size may depend on the data.
    room = needed + min(max(needed, 8 * largest_input), 64 << 20) + 4096
    this.order = this.sender.send(peer, [*study.inputs.tensors, *state], room)
    if this.device.type == "cuda":
        # An operator may have temporaries as large as its inputs, which no one sees.
        gpu_memory.release_if_short(max(3 * needed + 16 * study.most_elements, 4 * largest_input))
    rest = {
        "frame": study.inputs.frame,
        "state": list(state_names.values()),
        "expected": this.expected_layouts,
    }
    return this.order | rest | {"seed": seed}


def collect(described: dict[str, Any]) -> tuple[Tensors, Tensors] | str:
    """The contender's values and eager's by path, or what is wrong with their structure."""
    arena, ours = this.sender.arena, dict(this.study.expected())
    assert arena is not None
    theirs = {path: leaf for path, leaf in described.items() if not path.startswith("state ")}
    for path in list(ours):
        kind, _, name = path.partition(" ")
        if kind == "input":
            theirs = {p: leaf for p, leaf in theirs.items() if p.startswith("input ")}
            theirs[path] = this.order["tensors"][int(name)]
        elif kind == "state" and name in this.state_names:
            theirs[path] = described.get(f"state {this.state_names[name]}")
        elif kind == "state":
            del ours[path]
    other_dtypes = {layout["dtype"] for layout in this.order["tensors"]} if this.problem.checker else None
    try:
        if fault := differences.structure_fault(theirs, ours, other_dtypes):
            return fault
        return {path: arena.read(theirs[path]) for path in only_tensors(ours)}, only_tensors(ours)
    except (KeyError, TypeError, ValueError, RuntimeError, AttributeError):
        return "its outputs were described in a way that cannot be read"


def overwritten_inputs() -> list[int]:
    study, arena = this.study, this.sender.arena
    assert arena is not None
    return [
        index
        for index, tensor in enumerate(study.inputs.tensors)
        if index not in study.written | study.buffers
        and not same_bytes(tensor, arena.read(this.order["tensors"][index]))
    ]


def tolerance_objection(values: Tensors, eager: Tensors) -> str | None:
    if rule := this.study.case.get("tolerance"):
        for path, expected in eager.items():
            missed, first = differences.outside(values[path], expected.to(values[path].dtype), rule)
            if missed:
                at = differences.element(values[path], expected, first)
                return (
                    f"{missed} of {expected.numel()} elements of {path} are outside rtol={rule['rtol']:g}, "
                    f"atol={rule['atol']:g}; at {at['index']} it has {at['got']}, not {at['expected']}"
                )
    return None


def checker_objection(values: Tensors, as_returned: Tensors) -> str | None:
    shaped = {path: tensor.reshape(as_returned[path].shape) for path, tensor in values.items()}
    return audit.checker_objection(this.study, shaped) if this.problem.checker else None


@request
def examine(described: dict[str, Any], how: dict[str, Any]) -> dict[str, Any]:
    """`how` is the `Scrutiny`, and the reply the `Findings`, of src/judge/findings.h."""
    collected = collect(described)
    if isinstance(collected, str):
        return {"structure": collected}
    as_returned, eager = collected
    values = {path: tensor.reshape(eager[path].shape) for path, tensor in as_returned.items()}
    marks = tuple(fingerprint(tensor) for tensor in returned_tensors(values).values())
    found: dict[str, Any] = {"overwritten": overwritten_inputs(), "seen_before": marks in this.answers_seen}
    if how["appeal"] and sum(map(torch.Tensor.numel, eager.values())) < LARGEST_APPEAL:
        for appeal in (appeals.settle_ties, appeals.settle_edges):
            with contextlib.suppress(RuntimeError, IndexError):
                values = appeal(this.study, values, eager)
    comparing = this.comparing
    comparing.slack = how["slack"]
    if not how["pooling"]:
        comparing.pool.clear()
    compared, found["basis"] = comparing.with_eager(values, eager, how["known_eager_error"]), "eager"
    if how["float64"] or how["pooling"] or not all(one["passed"] for one in compared.values()):
        from_eager = {path: one["largest_from_eager"] for path, one in compared.items()}
        compared, found["basis"] = comparing.with_float64(values, eager, how["pooling"])
        for path, one in compared.items():
            one["largest_from_eager"] = from_eager[path]
    found["objection"] = tolerance_objection(values, eager) or checker_objection(values, as_returned)
    if how["allclose"]:
        pairs = [(values[path], tensor) for path, tensor in returned_tensors(eager).items()]
        missed = [
            differences.outside(v, e.to(v.dtype), differences.kernelbench_rule(e.dtype))[0] for v, e in pairs
        ]
        found["allclose"] = not any(missed)
    for path, one in compared.items():
        one |= {
            "path": path,
            "count": eager[path].numel(),
            "dtype": instruments.dtype_name(values[path].dtype),
        }
        if one["mismatches"]:
            one["largest_from_eager"] = differences.largest(values[path], eager[path])
        if not one["passed"] and not how["pooling"]:
            expected, place = eager[path].to(values[path].dtype), max(one["place"], 0)
            one |= differences.element(values[path], expected, place // (1 + expected.is_complex()))
            one |= differences.pattern(values[path], expected, 4 * one["allowed_error"])
    if all(one["passed"] for one in compared.values()):
        this.answers_seen.add(marks)
    return found | {"outputs": list(compared.values())}


@request
def summarise(described: dict[str, Any] | None, seed: int) -> dict[str, Any]:
    """A few numbers about one random answer: the contender's, or else a new one of the reference's."""
    pilot, side = returned_tensors(this.study.expected()), "reference" if described is None else "contender"
    found: dict[str, Any] = {"overwritten": []}
    if described is None:
        values = returned_tensors(this.study.run(this.study.inputs.tensors, seed)[1])
    elif isinstance(collected := collect(described), str):
        return {"structure": collected}
    else:
        values, found["overwritten"] = collected[0], overwritten_inputs()
    numbers: dict[str, float] = {}
    for path in pilot:
        step = pilot[path].numel() // (1 << 24) * 2 + 1
        value, other = (tensor.reshape(-1)[::step].double() for tensor in (values[path], pilot[path]))
        previous, this.previous_sample[side + path] = (
            this.previous_sample.get(side + path, other),
            value.clone(),
        )
        measures = {
            "mean": value,
            "mean square": value.square(),
            "share of zeros": (value == 0).double(),
            "share that is not finite": (~value.isfinite()).double(),
            "distance from a draw of the reference": (value - other).square(),
            "distance from its own last draw": (value - previous).square(),
        }
        numbers |= {f"{name} of {path}": float(m.nan_to_num(0, 0, 0).mean()) for name, m in measures.items()}
    return found | {"numbers": numbers}


def plain_read_us(byte_count: int) -> float:
    return instruments.plain_read_us(byte_count, this.device)
