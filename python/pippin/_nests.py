"""Nests, with a name for each leaf."""

from collections.abc import Iterator
from typing import Any, TypeAlias

from pippin import _core
from pippin._core import Error

Nest: TypeAlias = Any
"""An array, or tuples, lists and dicts of them to any depth."""


def _paths(structure: Any, path: tuple[str, ...]) -> Iterator[str]:
    if structure is None:
        yield ".".join(path)
    elif len(structure) == 3:
        kind, keys, children = structure
        names = keys or getattr(kind, "_fields", range(len(children)))
        for name, child in zip(names, children, strict=True):
            yield from _paths(child, (*path, str(name)))


def named_leaves(nest: Nest) -> dict[str, Any]:
    """The arrays and numbers, in order, each under its keys and places joined by dots."""
    leaves, structure = _core.flatten(nest)
    named: dict[str, Any] = {}
    for name, leaf in zip(_paths(structure, ()), leaves, strict=True):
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
