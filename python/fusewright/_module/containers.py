import json
import sys
from typing import Any

import torch
from torch.utils import _pytree as pytree


def tensors_of(results: Any) -> list[torch.Tensor]:
    """What an operator returned, as a flat list."""
    return (
        [each for part in results for each in tensors_of(part)]
        if isinstance(results, list | tuple)
        else [results]
    )


def children_of(container: Any) -> list[Any]:
    return list(pytree.SUPPORTED_NODES[type(container)].flatten_fn(container)[0])


def container_of(kind: str, context: str, children: list[Any], model_class: type) -> Any:
    """A named tuple of the model's file, or a container that some library has registered with PyTorch."""
    if kind == "collections.namedtuple":
        named = getattr(sys.modules[model_class.__module__], context, None)
        return tuple(children) if named is None else named(*children)
    leaf: dict[str, Any] = {"type": None, "context": None, "children_spec": []}
    nesting = {"type": kind, "context": context, "children_spec": [leaf] * len(children)}
    return pytree.tree_unflatten(children, pytree.treespec_loads(json.dumps([1, nesting])))
