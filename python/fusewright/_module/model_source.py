import builtins
import importlib
import importlib.abc
import importlib.machinery
import inspect
import linecache
import sys
from types import ModuleType
from typing import Any

import torch


class EmbeddedModules(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Imports the model's files from text, under a private package, so that they disturb no other module."""

    def __init__(self, package: str, files: dict[str, tuple[str, str]]) -> None:
        self.package = package
        self.files = {f"{package}.{name}": file for name, file in files.items()} | {
            package: ("__init__.py", "")
        }

    def find_spec(
        self, name: str, path: Any = None, target: Any = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name not in self.files:
            return None
        return importlib.machinery.ModuleSpec(
            name, self, is_package=self.files[name][0].endswith("__init__.py")
        )

    def exec_module(self, module: ModuleType) -> None:
        module.__file__, text = self.files[module.__name__]
        linecache.cache[module.__file__] = (len(text), None, text.splitlines(True), module.__file__)
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self.import_privately}
        exec(compile(text, module.__file__, "exec", dont_inherit=True), vars(module))

    def import_privately(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        top = f"{self.package}.{name.partition('.')[0]}"
        if level > 0 or top not in self.files:
            return __import__(name, globals, locals, fromlist, level)
        module = __import__(f"{self.package}.{name}", fromlist=fromlist)
        return module if fromlist else sys.modules[top]


def import_model_file(package: str, files: dict[str, tuple[str, str]]) -> ModuleType:
    """`files` gives each module's path and text. The first is the model's own."""
    sys.meta_path.insert(0, EmbeddedModules(package, files))
    return importlib.import_module(f"{package}.{next(iter(files))}")


def plain_text(value: Any) -> str:
    """A value as text that is the same in every process."""
    if isinstance(value, list | tuple):
        return f"({', '.join(map(plain_text, value))})"
    if isinstance(value, dict):
        return f"{{{', '.join(sorted(f'{key!r}: {plain_text(item)}' for key, item in value.items()))}}}"
    if isinstance(value, torch.Tensor | torch.device):
        return type(value).__name__
    if value is None or isinstance(value, int | float | str | torch.dtype):
        return repr(value)
    fields = {} if callable(value) else getattr(value, "__dict__", {})
    simple = {name: item for name, item in fields.items() if isinstance(item, int | float)}
    return getattr(value, "__name__", type(value).__name__) + (plain_text(simple) if simple else "")


def constructor_text(model_class: type, args: Any, kwargs: dict[str, Any]) -> str:
    bound = inspect.signature(model_class.__init__).bind(None, *args, **kwargs)  # type: ignore[misc]
    bound.apply_defaults()
    return ", ".join(f"{name}={plain_text(value)}" for name, value in list(bound.arguments.items())[1:])


def check_constructor_arguments(model_class: type, expected: str, args: Any, kwargs: dict[str, Any]) -> None:
    """The kernels hold whatever the arguments decided, such as sizes and epsilons."""
    given = constructor_text(model_class, args, kwargs)
    if given != expected:
        raise ValueError(f"This module was made for Model({expected}), but was given ({given}).")


def make_buffers(model: torch.nn.Module, paths: list[str]) -> None:
    """Plain attributes that the model writes to must follow `.to()`, but stay out of its `state_dict`."""
    for path in paths:
        parent, _, name = path.rpartition(".")
        owner = model.get_submodule(parent)
        owner.register_buffer(name, vars(owner).pop(name), persistent=False)
