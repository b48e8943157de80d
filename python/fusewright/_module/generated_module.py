import contextlib
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .program import Program, Runner

NO_BACKWARD = "This module was generated for inference and has no backward pass. Train the original model."


class WithoutBackward(torch.autograd.Function):
    """Ties the outputs to the inputs and parameters, so that `backward` raises rather than skipping them."""

    @staticmethod
    def forward(context: Any, runner: Runner, count: int, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(runner(tensors[:count]))

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> Any:
        raise RuntimeError(NO_BACKWARD)


def define_operator(program: Program) -> Callable[..., list[torch.Tensor]]:
    """The program as one opaque operator, which is how torch.compile sees it."""
    namespace = next(
        name
        for count in itertools.count()
        if not hasattr(getattr(torch.ops, name := f"{program.name}_{count}"), "run")
    )

    @torch.library.custom_op(f"{namespace}::run", mutates_args=())
    def run(handle: int, inputs: list[torch.Tensor], parameters: list[torch.Tensor]) -> list[torch.Tensor]:
        # An operator that has a backward formula may not change its inputs.
        copied = [each.clone() if index in program.overwritten else each for index, each in enumerate(inputs)]
        return Runner.by_handle[handle](copied)

    @run.register_fake
    def _(handle: int, inputs: list[torch.Tensor], parameters: list[torch.Tensor]) -> list[torch.Tensor]:
        return [spec.empty(inputs[0].device) for spec in program.outputs(*program.sizes_of(inputs))]

    # The backward graph is traced ahead of time, so the error must wait inside an operator of its own.
    @torch.library.custom_op(f"{namespace}::refuse", mutates_args=())
    def refuse(gradients: list[torch.Tensor], like: torch.Tensor) -> torch.Tensor:
        raise RuntimeError(NO_BACKWARD)

    refuse.register_fake(lambda gradients, like: torch.empty_like(like))

    def remember(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.groups = [
            [(each.shape, each.dtype, each.requires_grad) for each in group] for group in inputs[1:]
        ]

    def backward(context: Any, gradients: list[torch.Tensor | None]) -> Any:
        given = [each for each in gradients if each is not None]
        return None, *(
            [
                refuse(given, given[0].new_empty(shape, dtype=dtype)) if wanted else None
                for shape, dtype, wanted in group
            ]
            for group in context.groups
        )

    run.register_autograd(backward, setup_context=remember)
    return getattr(torch.ops, namespace).run.default  # type: ignore[no-any-return]


class GeneratedModule(torch.nn.Module):
    """What ModelNew adds to the model that it stands in for."""

    _program: Program
    _operator: Any

    def _start_runner(self) -> None:
        self._runner = Runner(self._program, self)
        self._handle = self._runner.handle
        if GeneratedModule._follow_weights not in self._load_state_dict_post_hooks.values():
            self.register_load_state_dict_post_hook(GeneratedModule._follow_weights)

    def _follow_weights(self, *_: Any) -> None:
        if "_runner" not in vars(self) or self._runner.frozen:  # The model's constructor may call `.to()`.
            return
        self._runner.seen = None
        first = next(itertools.chain(self.parameters(), self.buffers()), None)
        if first is not None and first.device.type == self._program.device_type:
            with contextlib.suppress(ValueError):  # The next call says what is wrong.
                self._runner.prepare(first.device)

    def _apply(self, *args: Any, **kwargs: Any) -> Any:
        super()._apply(*args, **kwargs)
        self._follow_weights()
        return self

    def __getstate__(self) -> dict[str, Any]:
        if self._runner.frozen:
            raise RuntimeError("This module is frozen, so it cannot be copied or saved.")
        return {name: value for name, value in super().__getstate__().items() if name != "_runner"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._start_runner()

    def precompile(self) -> None:
        """Compiles CUDA kernels for the current GPU, which their first use would otherwise wait for."""
        if own := getattr(super(), "precompile", None):
            own()
        if self._program.device_type == "cuda" and torch.cuda.is_available():
            self._program.kernels_on(torch.device("cuda", torch.cuda.current_device()))

    def refresh(self) -> None:
        """Prepares the weights again, after a write that PyTorch does not count, as through `.data`."""
        if own := getattr(super(), "refresh", None):
            own()
        if "_runner" in vars(self) and self._runner.device is not None:
            self._runner.prepare(self._runner.device)

    def freeze(self) -> Any:
        """Releases the weights that kernels read only in repacked form. They cannot change after this."""
        if own := getattr(super(), "freeze", None):
            return own()  # The model has its own meaning for the word.
        runner = self._runner
        weights = runner.current_weights()
        if weights and not runner.frozen:
            runner.prepare(weights[0].device if runner.device is None else runner.device)
            needed = {
                id(each)
                for spec, each in zip(self._program.weights, weights, strict=True)
                if spec.name not in self._program.only_prepared
            }
            for index, weight in enumerate(weights):
                if id(weight) not in needed:
                    weight.data = runner.weights[index] = runner.sources[index] = weight.new_empty(0)
            runner.seen, runner.frozen = runner.fingerprint(weights), True
        return self

    def _fall_back(self, *arguments: Any) -> Any:
        if self._runner.frozen:
            raise RuntimeError("This module is frozen, so it cannot fall back to the model for these sizes.")
        return super().forward(*arguments)

    def _run_kernels(self, *inputs: torch.Tensor) -> Sequence[torch.Tensor]:
        parameters = (
            [each for each in self.parameters() if each.requires_grad] if torch.is_grad_enabled() else []
        )
        if torch.compiler.is_compiling():
            return self._operator(self._handle, list(inputs), parameters)  # type: ignore[no-any-return]
        if parameters or (
            torch.is_grad_enabled() and any(getattr(each, "requires_grad", False) for each in inputs)
        ):
            return WithoutBackward.apply(self._runner, len(inputs), *inputs, *parameters)  # type: ignore[no-any-return]
        return self._runner(inputs)
