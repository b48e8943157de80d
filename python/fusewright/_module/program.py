import dataclasses
import itertools
import weakref
import zlib
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import torch


class Spec(NamedTuple):
    name: str
    dtype: torch.dtype
    shape: tuple[int, ...]

    def empty(self, device: torch.device) -> torch.Tensor:
        return torch.empty(self.shape, dtype=self.dtype, device=device)


class FreeSize(NamedTuple):
    """A size that may differ from call to call, and the input dimension that it is read from."""

    name: str
    low: int
    high: int
    input: int
    dimension: int

    def holds_for(self, inputs: Sequence[Any]) -> bool:
        shape = getattr(inputs[self.input], "shape", ())
        return len(shape) > self.dimension and bool(self.low <= shape[self.dimension] <= self.high)


@dataclasses.dataclass
class Program:
    """What the kernels were made for, and the two functions that launch them."""

    name: str
    device_type: str
    load_kernels: Callable[[torch.device], Any]
    training: dict[str, bool]  # The mode of each layer whose mode matters.
    sizes: list[FreeSize]
    inputs: Callable[..., list[Spec]]  # These two take the free sizes.
    outputs: Callable[..., list[Spec]]
    overwritten: list[int]  # The inputs that `run` changes in place, and gives among its results.
    weights: list[Spec]
    only_prepared: list[str]  # The weights that `run` reads only in their prepared form.
    constants: list[tuple[Spec, str]]
    prepared: list[Spec]
    prepare: Callable[..., None]
    run: Callable[..., list[torch.Tensor]]
    kernels: dict[torch.device, Any] = dataclasses.field(default_factory=dict)

    def kernels_on(self, device: torch.device) -> Any:
        if device not in self.kernels:
            self.kernels[device] = self.load_kernels(device)
        return self.kernels[device]

    def sizes_of(self, inputs: Sequence[torch.Tensor]) -> list[int]:
        return [inputs[size.input].shape[size.dimension] for size in self.sizes]

    def covers(self, *inputs: torch.Tensor) -> bool:
        return all(size.holds_for(inputs) for size in self.sizes)


def refusal(made_for: str, given: str) -> ValueError:
    return ValueError(
        f"This module was made for {made_for}, but was given {given}. Generate another for that."
    )


def dense(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor as kernels read it: contiguous, and aligned for vector loads."""
    if tensor.is_contiguous() and tensor.data_ptr() % 16 == 0 and not tensor.is_neg():
        return tensor
    return tensor.clone(memory_format=torch.contiguous_format)


def check_tensor(spec: Spec, tensor: Any, device: torch.device) -> None:
    if not isinstance(tensor, torch.Tensor):
        raise refusal(f"a tensor as {spec.name}", type(tensor).__name__)
    if tensor.shape != spec.shape:
        raise refusal(f"{spec.name} of shape {spec.shape}", f"shape {tuple(tensor.shape)}")
    if tensor.dtype != spec.dtype:
        raise refusal(f"{spec.name} of {spec.dtype}", str(tensor.dtype))
    if tensor.device != device:
        raise refusal(f"{spec.name} on {device}", f"one on {tensor.device}")


def check_value(name: str, given: Any, expected: Any) -> None:
    if isinstance(given, torch.Tensor) or given != expected:
        raise refusal(
            f"{name} = {expected!r}", "a tensor" if isinstance(given, torch.Tensor) else repr(given)
        )


def write_back(places: list[torch.Tensor], values: list[torch.Tensor]) -> None:
    """For what `forward` changes. Tensors of one dtype take few launches, however many they are."""
    places, values = ([each.detach() for each in group] for group in (places, values))
    together = []
    for place, value in zip(places, values, strict=True):
        # For a tensor that was changed in place, `copy_` only counts the change.
        if torch.compiler.is_compiling() or len(places) == 1 or place.data_ptr() == value.data_ptr():
            place.copy_(value)
        else:
            together.append((place, value))
    if together:
        torch._foreach_copy_([place for place, _ in together], [value for _, value in together])


def follow(module: Any, steps: Sequence[str]) -> Any:
    """What lies at a dotted path. A module's own tables are much quicker than its attributes."""
    for step in steps:
        if isinstance(module, torch.nn.Module):
            found = module._modules.get(step, module._buffers.get(step, module._parameters.get(step)))
            module = getattr(module, step) if found is None else found
        else:
            module = module[int(step)] if isinstance(module, list | tuple) else module[step]
    return module


class Runner:
    """Runs a program on one module's weights, preparing them again whenever they change."""

    handles = itertools.count()
    by_handle: ClassVar["weakref.WeakValueDictionary[int, Runner]"] = weakref.WeakValueDictionary()

    def __init__(self, program: Program, module: torch.nn.Module) -> None:
        self.program, self.module = program, weakref.ref(module)
        self.handle = next(self.handles)
        self.by_handle[self.handle] = self
        self.paths = [spec.name.split(".") for spec in program.weights]
        self.modes = [
            (path, path.split(".") if path else [], mode) for path, mode in program.training.items()
        ]
        self.fixed_inputs = None if program.sizes else program.inputs()
        self.device: torch.device | None = None
        self.seen: Any = None
        self.sources: list[torch.Tensor] = []
        self.weights: list[torch.Tensor] = []
        self.kept: list[torch.Tensor] = []  # The constants, and then the prepared buffers.
        self.frozen = False

    def current_weights(self) -> list[torch.Tensor]:
        module = self.module()
        return [follow(module, path) for path in self.paths]

    @staticmethod
    def fingerprint(weights: list[torch.Tensor]) -> Any:
        return [(each.data_ptr(), 0 if each.is_inference() else each._version) for each in weights]

    def move_to(self, device: torch.device) -> None:
        if device.type != self.program.device_type:
            raise refusal(f"tensors on {self.program.device_type}", f"tensors on {device}")
        self.program.kernels_on(device)
        kept = [spec.empty(device) for spec, _ in self.program.constants]
        for tensor, (_, text) in zip(kept, self.program.constants, strict=True):
            if data := bytearray(zlib.decompress(bytes.fromhex(text))):
                tensor.view(-1).view(torch.uint8).copy_(torch.frombuffer(data, dtype=torch.uint8))
        self.kept, self.device = kept + [spec.empty(device) for spec in self.program.prepared], device

    @torch.inference_mode(False)
    @torch.no_grad()
    def prepare(self, device: torch.device) -> None:
        """Writes into the same buffers each time, so that a captured CUDA graph sees the new weights."""
        if self.frozen:
            raise RuntimeError(
                "This module is frozen: its weights cannot be changed or moved. Make a new one."
            )
        self.seen, sources = None, self.current_weights()
        if device != self.device:
            self.weights = []
            self.move_to(device)
        module: Any = self.module()
        registered = set(map(id, itertools.chain(module.parameters(), module.buffers())))
        weights = []
        for index, (spec, source) in enumerate(zip(self.program.weights, sources, strict=True)):
            # A plain attribute does not follow `.to()`.
            weight = source if id(source) in registered else source.to(device)
            check_tensor(spec, weight, device)
            weight = dense(weight)
            has_copy = self.weights and self.weights[index].data_ptr() != self.sources[index].data_ptr()
            weights.append(
                self.weights[index].copy_(weight) if has_copy and weight is not source else weight.detach()
            )
        # Holding the old storage keeps a new tensor from taking its address, and so passing for it.
        self.sources, self.weights = [source.detach() for source in sources], weights
        self.program.prepare(self.program.kernels[device], device, *weights, *self.kept)
        if device.type == "cuda":
            if torch.cuda.is_current_stream_capturing():
                return
            torch.cuda.current_stream(device).synchronize()  # Later calls may come on any stream.
        self.seen = self.fingerprint(sources)

    def check_inputs(self, inputs: Sequence[torch.Tensor]) -> list[int]:
        for path, steps, training in self.modes:
            if follow(self.module(), steps).training != training:
                made, given = ("train", "eval") if training else ("eval", "train")
                raise refusal(f"{made} mode", f"{given} mode{f' in {path}' if path else ''} (call .{made}())")
        if self.fixed_inputs is not None:
            return []
        for size in self.program.sizes:
            if not size.holds_for(inputs):
                shape = tuple(getattr(inputs[size.input], "shape", ()))
                made = f"{size.name} from {size.low} to {size.high} in dimension {size.dimension}"
                raise refusal(made, f"shape {shape}")
        return self.program.sizes_of(inputs)

    def check_apart(self, inputs: list[torch.Tensor], sizes: list[int]) -> None:
        """The kernels take a write to one input to leave the others as they were."""
        spans = sorted((each.data_ptr(), each.nbytes, index) for index, each in enumerate(inputs))
        reach, furthest = 0, -1
        for start, length, index in spans:
            if length and start < reach and not {index, furthest}.isdisjoint(self.program.overwritten):
                names = " and ".join(self.program.inputs(*sizes)[at].name for at in sorted((furthest, index)))
                raise ValueError(f"{names} share memory, and the model changes one. Pass a copy.")
            reach, furthest = max((reach, furthest), (start + length, index))

    def __call__(self, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        sizes, weights = self.check_inputs(inputs), self.current_weights()
        device = next((each.device for each in (*inputs, *weights) if isinstance(each, torch.Tensor)), None)
        device = device or torch.empty(0, device=self.program.device_type).device
        for spec, tensor in zip(self.fixed_inputs or self.program.inputs(*sizes), inputs, strict=True):
            check_tensor(spec, tensor, device)
        if device != self.device or self.fingerprint(weights) != self.seen:
            self.prepare(device)
        kernels, inputs = self.program.kernels[device], list(map(dense, inputs))
        if self.program.overwritten:
            self.check_apart(inputs, sizes)
        return self.program.run(kernels, device, *sizes, *inputs, *self.weights, *self.kept)
