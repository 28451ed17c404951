"""Checks on the arguments that several public functions share."""

from collections.abc import Hashable, Iterable
from numbers import Integral, Real

from ..errors import InputError

ColumnNames = Iterable[Hashable] | Hashable | None


def whole_number(value: object, name: str, least: int = 0) -> int:
    """The value as an int, or an error that names the argument."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputError(f"{name} must be a whole number, not a {type(value).__name__}.")
    if int(value) < least:
        raise InputError(f"{name} must be at least {least}, not {value}.")
    return int(value)


def require_number(name: str, value: object, low: float, high: float) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        raise InputError(f"{name} must be a number from {low:g} to {high:g}.")


def column_list(names: ColumnNames) -> tuple[Hashable, ...]:
    """The columns that an argument such as `ignore` names: one, several, or None."""
    if isinstance(names, str) or not isinstance(names, Iterable):
        return () if names is None else (names,)
    return tuple(names)
