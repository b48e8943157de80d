"""Plain tensor attributes that `forward` both reads and changes. They are state, as buffers are."""

import contextlib
from collections.abc import Iterator

import torch

from ..._module.program import follow


def is_attribute(model: torch.nn.Module, path: str) -> bool:
    try:
        return isinstance(follow(model, path.split(".")), torch.Tensor)
    except (AttributeError, LookupError, TypeError, ValueError):
        return False


def plain_tensors(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    return {
        f"{path}.{name}".lstrip("."): value
        for path, layer in model.named_modules()
        for name, value in vars(layer).items()
        if isinstance(value, torch.Tensor)
    }


@contextlib.contextmanager
def assignments_in(model: torch.nn.Module) -> Iterator[set[str]]:
    """Collects the attributes that hold another tensor after a call. Tracing puts the old ones back."""
    before: dict[str, torch.Tensor] = {}
    assigned: set[str] = set()

    def compare(*_: object) -> None:
        assigned.update(
            name for name, now in plain_tensors(model).items() if before.get(name, now) is not now
        )

    with (
        model.register_forward_pre_hook(lambda *_: before.update(plain_tensors(model))),
        model.register_forward_hook(compare),
    ):
        yield assigned


def state_attributes(
    model: torch.nn.Module, program: torch.export.ExportedProgram, assigned: set[str]
) -> list[str]:
    paths, plain = program.graph_signature.inputs_to_lifted_tensor_constants, plain_tensors(model)

    def is_written(node: torch.fx.Node) -> bool:
        schemas = [getattr(user.target, "_schema", None) for user in node.users if user.args[:1] == (node,)]
        return paths[node.name] in assigned or any(schema and schema.is_mutable for schema in schemas)

    read = [node for node in program.graph.find_nodes(op="placeholder") if node.users]
    return [paths[node.name] for node in read if paths.get(node.name) in plain and is_written(node)]
