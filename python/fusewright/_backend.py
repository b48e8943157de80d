"""What `torch.compile(model, backend="fusewright")` calls. Its `options` are those of `generate`."""

import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from ._api import FusewrightError, generate

MOST_SHAPES = 8


class WithWeights(torch.nn.Module):
    """Dynamo passes weights as arguments. As a module's own again, they can be repacked once."""

    def __init__(self, graph: torch.fx.GraphModule, arguments: tuple[Any, ...], weights: list[int]) -> None:
        super().__init__()
        self.graph, self.places = graph, weights
        for place in weights:
            is_parameter = isinstance(arguments[place], torch.nn.Parameter)
            (self.register_parameter if is_parameter else self.register_buffer)(
                f"weight{place}", arguments[place]
            )

    def forward(self, *inputs: Any) -> Any:
        arguments = list(inputs)
        for place in self.places:
            arguments.insert(place, getattr(self, f"weight{place}"))
        return self.graph(*arguments)


class CompiledGraph:
    """Generates a module when it first meets each set of shapes, since the check needs real tensors."""

    def __init__(self, graph: torch.fx.GraphModule, examples: list[Any], options: dict[str, Any]) -> None:
        self.graph, self.options = graph, options
        self.weights = [
            place
            for place, example in enumerate(examples)
            if isinstance(example, torch.nn.Parameter) or hasattr(example, "_dynamo_static_input_type")
        ]
        self.inputs = [place for place in range(len(examples)) if place not in self.weights]
        self.modules: dict[Any, torch.nn.Module | None] = {}
        # It stays, since Triton reads its kernels' source late.
        self.folder = tempfile.TemporaryDirectory(prefix="fusewright-")

    def generated_for(self, arguments: tuple[Any, ...]) -> torch.nn.Module:
        if len(self.modules) == MOST_SHAPES:
            raise FusewrightError(
                f"it has met {MOST_SHAPES} sets of shapes; `generate --dynamic` serves a range"
            )
        devices = {each.device for each in arguments if isinstance(each, torch.Tensor)}
        if len(devices) != 1:
            raise FusewrightError("its tensors are not all on one device")
        (device,) = devices
        options: dict[str, Any] = {"backend": device.type, "gpu": device.index, "benchmark": False}
        return generate(
            WithWeights(self.graph, arguments, self.weights),
            [arguments[place] for place in self.inputs],
            output=Path(self.folder.name) / f"module{len(self.modules)}.py",
            target="local",
            **options | self.options,
        ).load()

    def __call__(self, *arguments: Any) -> Any:
        inputs = [arguments[place] for place in self.inputs]
        key = tuple(each.shape if isinstance(each, torch.Tensor) else each for each in inputs)
        if key not in self.modules and len(self.modules) <= MOST_SHAPES:
            try:
                self.modules[key] = self.generated_for(arguments)
            except RuntimeError as error:
                warnings.warn(f"Fusewright leaves this graph to eager PyTorch: {error}", stacklevel=2)
                self.modules[key] = None
        module = self.modules.get(key)
        if module is None:
            return self.graph(*arguments)
        for place in self.weights:  # Instances of one class share a graph, so these may differ at each call.
            name = f"weight{place}"
            (module._parameters if name in module._parameters else module._buffers)[name] = arguments[place]
        return module(*inputs)


def compile_graph(
    graph: torch.fx.GraphModule, example_inputs: list[Any], options: dict[str, Any] | None = None, **_: Any
) -> Callable[..., Any]:
    return CompiledGraph(graph, example_inputs, options or {})
