"""Nests, with a name for each leaf."""

from collections.abc import Iterator
from typing import Any, TypeAlias

from pippin import _core
from pippin._core import Error

Nest: TypeAlias = Any
"""An array, or tuples, lists and dicts of them to any depth."""


def _paths(structure: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    """With `None` for a leaf, and otherwise the type and value of a bool, a string or the like."""
    if structure is None or len(structure) == 2:
        yield ".".join(path), structure
        return
    kind, keys, children = structure
    names = keys or getattr(kind, "_fields", range(len(children)))
    for name, child in zip(names, children, strict=True):
        yield from _paths(child, (*path, str(name)))


def named_settings(nest: Nest) -> dict[str, Any]:
    """What is neither an array nor a number, and so is no leaf."""
    return {name: static[1] for name, static in _paths(_core.flatten(nest)[1]) if static}


def named_leaves(nest: Nest) -> dict[str, Any]:
    """The arrays and numbers, in order, each under its keys and places joined by dots."""
    leaves, structure = _core.flatten(nest)
    named: dict[str, Any] = {}
    names = [name for name, static in _paths(structure) if not static]
    for name, leaf in zip(names, leaves, strict=True):
        if name in named:
            raise Error(f'two leaves of a nest are both called "{name}"')
        named[name] = leaf
    return named


def leaves_like(model: Nest, nest: Nest, both: str) -> list[Any]:
    """The leaves of `nest`, in the order of those with the same names in `model`."""
    wanted, given = named_leaves(model), named_leaves(nest)
    for name in (*wanted, *given):
        if name not in wanted or name not in given:
            leaf = f'has "{name}"' if name else "is a lone array"
            raise Error(f"{both} are nested differently: only one {leaf}")
    return [given[name] for name in wanted]


def nested_like(model: Nest, leaves: list[Any]) -> Nest:
    return _core.unflatten(_core.flatten(model)[1], leaves)
