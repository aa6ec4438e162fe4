"""Lets a folder list its public names without importing them, so that a command loads only what it uses."""

import ast
from collections.abc import Callable
from functools import cache
from importlib import import_module, resources


def on_first_use(package: str) -> Callable[[str], object]:
    """The package's `__getattr__`. It carries out one of the imports that type checkers see there."""

    def find(name: str) -> object:
        if (home := _homes(package).get(name)) is None:
            raise AttributeError(f"{package} has no public name {name}")
        return getattr(import_module(home), name)

    return find


@cache
def _homes(package: str) -> dict[str, str | None]:
    nodes = ast.walk(ast.parse(resources.files(package).joinpath("__init__.py").read_bytes()))
    return {
        each.name: node.module for node in nodes if isinstance(node, ast.ImportFrom) for each in node.names
    }
