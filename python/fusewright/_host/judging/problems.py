"""A reference in any of its dialects, and the inputs of one case."""

import contextlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ..errors import HostError, blaming_user
from ..model_files import as_arguments, seed_everything
from . import sources
from .no_gpu import with_stand_in_if_needed
from .raw import Packed

Case = dict[str, Any]  # As `to_json` writes a `TestCase` of src/judge/test_cases.h.
DEFAULT_SHAPES = ([256, 256], [67, 131], [4099], [4, 64, 64], [2, 8, 32, 32], [2, 4, 8, 16, 16])


@contextlib.contextmanager
def filling_empty_tensors() -> Iterator[None]:
    """Makes `torch.empty` give NaN or the largest integer, by which an output buffer can be told."""
    before = (
        torch.are_deterministic_algorithms_enabled(),
        torch.is_deterministic_algorithms_warn_only_enabled(),
    )
    torch._C._set_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch._C._set_deterministic_algorithms(before[0], warn_only=before[1])


def required_parameters(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [
        p.name for p in parameters if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]


def random_tensor(spec: dict[str, Any], device: torch.device) -> Any:
    if "value" in spec:
        return spec["value"]
    dtype, shape = getattr(torch, spec["dtype"]), spec["shape"]
    if not dtype.is_floating_point:
        low, high = spec.get("low", 0), spec.get("high", 2 if dtype == torch.bool else 10)
        return torch.randint(int(low), int(high), shape, device=device).to(dtype)
    drawn = torch.empty(shape, dtype=dtype if dtype.itemsize > 1 else torch.float16, device=device)
    return (drawn.uniform_(spec["low"], spec["high"]) if "high" in spec else drawn.normal_()).to(dtype)


class Problem:
    def __init__(self, path: str, kernelbench: bool) -> None:
        self.path, self.kernelbench = path, kernelbench
        seed_everything(0)
        self.module = sources.load(path, "reference")
        name, other = ("Model", "ref_kernel") if kernelbench else ("ref_kernel", "Model")
        if not callable(getattr(self.module, name, None)):
            command = f"evaluate {'gpumode' if kernelbench else 'kernelbench'}"
            hint = f" It has {other}, so use `{command}`." if hasattr(self.module, other) else ""
            raise HostError(f"{path} defines no {name}.{hint}")
        self.model: Any = None if kernelbench else self.module.ref_kernel
        names = ("get_inputs", "get_fwd_args") if kernelbench else ("generate_input",)
        self.factory: Any = next(filter(callable, (getattr(self.module, name, None) for name in names)), None)
        self.checker: Any = None if kernelbench else getattr(self.module, "check_implementation", None)

    def construct(self, case: Case, seed: int) -> str | None:
        """Gives the constructor's arguments, packed with their tensors inside."""
        if not self.kernelbench:
            return None
        with blaming_user(f"{self.path}: constructing Model raised"):
            seed_everything(seed)
            values = case.get("init_inputs")
            if values is None:
                values = as_arguments(with_stand_in_if_needed(getattr(self.module, "get_init_inputs", list)))
            packed = Packed.whole(values)

            def construct_model() -> Any:
                seed_everything(seed)
                return self.module.Model(*values)

            self.model = with_stand_in_if_needed(construct_model)
        return packed

    def parameters(self) -> list[str]:
        return required_parameters(self.model.forward if self.kernelbench else self.model)

    def run(self, arguments: list[Any], model: Any = None) -> Any:
        return with_stand_in_if_needed(lambda: (self.model if model is None else model)(*arguments))

    def inputs(self, case: Case, seed: int, device: torch.device, as_written: bool) -> Packed:
        """`as_written` keeps a seed that the case itself names."""
        seed_everything(seed)
        if "inputs" in case:
            values = [random_tensor(spec, device) for spec in case["inputs"]]
            takes_one = len(inspect.signature(self.model).parameters) == 1 and not self.kernelbench
            made: Any = [tuple(values)] if takes_one and len(values) > 1 else values
        elif self.kernelbench:
            made = self.from_model_factory(seed, device)
        else:
            made = [self.from_generate_input(case, seed, as_written)]
        with blaming_user(f"{self.path}: its inputs cannot be passed to another process"):
            packed = Packed.of(made)
        stays = "inputs" not in case and not self.kernelbench and any(t.is_cuda for t in packed.tensors)
        return packed if stays else Packed(packed.frame, [tensor.to(device) for tensor in packed.tensors])

    def from_model_factory(self, seed: int, device: torch.device) -> list[Any]:
        with blaming_user(f"{self.path}: {self.factory.__name__}() raised"):
            if device.type == "cuda":
                try:
                    with device:
                        return as_arguments(self.factory())
                except (RuntimeError, TypeError) as error:
                    if isinstance(error, torch.OutOfMemoryError):
                        raise
                    seed_everything(seed)
            return as_arguments(with_stand_in_if_needed(self.factory))

    def from_generate_input(self, case: Case, seed: int, as_written: bool) -> Any:
        signature, arguments = inspect.signature(self.factory), dict(case.get("arguments", {}))
        if "seed" in signature.parameters and not (as_written and "seed" in arguments):
            arguments["seed"] = seed % (1 << 20)  # Some problems add it to their values.
        for name in arguments.keys() - signature.parameters.keys():
            if not any(p.kind == p.VAR_KEYWORD for p in signature.parameters.values()):
                known = ", ".join(signature.parameters)
                raise HostError(f"{case['place']}: unknown key '{name}'. generate_input takes {known}.")
        for name in set(required_parameters(self.factory)) - arguments.keys():
            raise HostError(f"{case['place']}: generate_input needs '{name}', which the case lacks.")
        with blaming_user(f"{self.path}: generate_input() raised on {case['name']}"), filling_empty_tensors():
            return with_stand_in_if_needed(lambda: self.factory(**arguments))

    def default_cases(self) -> list[Case]:
        """Up to two cases that the reference accepts, in the form of a test-case file."""
        if self.factory:
            sizes = [name for name in required_parameters(self.factory) if name != "seed"]
            return [dict.fromkeys(sizes, size) for size in ((128, 67) if sizes else (0,))]
        first = next((w for w in self.model.parameters() if w.dim() > 1), None) if self.kernelbench else None
        shapes = list(DEFAULT_SHAPES)
        if first is not None:
            shapes = [
                [8, size, *[16] * (first.dim() - 2)] for size in (first.shape[1], first.shape[0])
            ] + shapes
        names = self.parameters()
        for count in range(len(names), 5) if len(names) == 1 and not self.kernelbench else [len(names)]:
            labels = names if count == len(names) else [f"{names[0]}[{index}]" for index in range(count)]
            tried = [{label: {"shape": shape, "dtype": "float32"} for label in labels} for shape in shapes]
            if accepted := list(filter(self.accepts, tried))[:2]:
                return [{"inputs": inputs} for inputs in accepted]
        raise HostError(
            f"{self.path} has no input factory, and accepts none of the default float32 tensors. "
            "Describe its inputs with --test-cases."
        )

    def accepts(self, inputs: dict[str, Any]) -> bool:
        try:
            self.run(self.inputs({"inputs": inputs.values()}, 0, torch.device("cpu"), True).unpack())
        except Exception:
            return False
        return True

    def checker_objects(self, arguments: list[Any], output: Any) -> str | None:
        """What `check_implementation` has against an output, in any of the forms that it answers in."""
        data = arguments[0] if len(arguments) == 1 else tuple(arguments)
        answer = with_stand_in_if_needed(lambda: self.checker(data, output))
        if isinstance(answer, tuple):
            return None if answer[0] else str(answer[1] or "check_implementation said no")
        if isinstance(answer, bool | torch.Tensor):
            return None if answer else "check_implementation said no"
        return (" ".join(answer) if isinstance(answer, list) else str(answer)) if answer else None
