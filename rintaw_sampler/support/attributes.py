"""Changing an object's attributes for a while, on the object or on a copy that no other thread sees."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from types import FunctionType, MethodType, ModuleType
from typing import Any


@contextmanager
def swapped(target: object, **values: object) -> Iterator[None]:
    """Give attributes other values for a while."""
    with ExitStack() as undo:
        for name, value in values.items():
            undo.callback(setattr, target, name, getattr(target, name))
            setattr(target, name, value)
        yield


def attributes_of(target: object) -> dict[str, Any]:
    """The attribute dict of an object, or of the one whose method it is. Empty for a function, class or module."""
    owner = getattr(target, "__self__", target)
    return {} if isinstance(owner, FunctionType | ModuleType | type) else getattr(owner, "__dict__", {})


@contextmanager
def working_copy(target: Any, parts: Sequence[str] = ()) -> Iterator[Any]:
    """A shallow copy of an object and, at any depth, of those under the attributes named in `parts`.

    Attributes that are left changed on a copy at the end are set on its original.
    """
    copies: dict[int, tuple[Any, Any, dict[str, Any]]] = {}  # the original, its copy, and the copy's first attributes

    def copied(value: Any) -> Any:
        if isinstance(value, MethodType):
            return MethodType(value.__func__, copied(value.__self__))
        if type(value) is list:
            return [copied(member) for member in value]
        if type(value) is dict:
            return {name: copied(member) for name, member in value.items()}
        if not attributes_of(value):
            return value
        if id(value) not in copies:
            twin, first = _blank_copy(value), dict(vars(value))
            copies[id(value)] = value, twin, first
            for name, member in first.items():
                if name in parts or (isinstance(member, MethodType) and member.__self__ is value):
                    first[name] = copied(member)
            vars(twin).update(first)
        return copies[id(value)][1]

    try:
        yield copied(target)
    finally:
        for original, twin, first in copies.values():
            vars(original).update({name: new for name, new in vars(twin).items() if first.get(name, twin) is not new})


def _blank_copy(value: Any) -> Any:
    """An object that can take the value's attributes. A class's own ways of copying could touch the original."""
    kind = type(value)
    if hasattr(kind, "__del__"):  # the end of the copy must not close what it shares with the original
        kind = type(kind.__name__, (kind,), {"__del__": lambda self: None, "__module__": kind.__module__})
    if any(getattr(base, "__slots__", ()) for base in kind.__mro__):
        return copy.copy(value)
    try:
        return object.__new__(kind)
    except TypeError:  # it extends a built-in type, which has contents of its own
        return copy.copy(value)
