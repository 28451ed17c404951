"""Telling whether a library's code is the code that a fast draw was written to replace.

A function is known by a fingerprint of its syntax tree, so a release that leaves it alone keeps the fast draw.
"""

import ast
import hashlib
import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pkgutil import resolve_name
from types import CodeType
from typing import Any

Fingerprints = Mapping[str, str]
"""For each function, named as "module:Class.method", the fingerprints of its verified forms, with spaces between."""

_WITHOUT_EFFECT = ("annotation", "returns", "type_comment", "kind", "ctx")  # fields of a syntax tree


def is_stock(target: object, package: str, *classes: str) -> bool:
    """Whether an object is exactly one of a package's classes, with no method of its own."""
    kind = type(target)
    return (
        kind.__name__ in classes
        and kind.__module__.startswith(f"{package}.")
        and not any(callable(value) and callable(getattr(kind, name, None)) for name, value in vars(target).items())
    )


def is_unchanged(replaced: Fingerprints) -> bool:
    """Whether every function is in a verified form. Warns, once for each, of the first that is not."""
    for name, verified in replaced.items():
        if fingerprint(name) not in verified.split():
            _warn_once(name)
            return False
    return True


def fingerprint(name: str) -> str | None:
    """The same for any comments, docstrings, annotations, layout and Python. None if there is no source to read."""
    try:
        return _digest(tuple((code.co_filename, code) for code in _code_in(resolve_name(name))))
    except ImportError, AttributeError, OSError, SyntaxError:
        return None


@contextmanager
def overridden(target: object, method: str, replacement: Callable[..., Any]) -> Iterator[None]:
    """Hides a method of one object, and of no other of its class."""
    vars(target)[method] = replacement
    try:
        yield
    finally:
        del vars(target)[method]


@cache
def _warn_once(name: str) -> None:
    warnings.warn(
        f"{name.replace(':', '.')} is not the code that rintaw-sampler's fast draws were verified against, so that step"
        " runs at the library's own speed. The rows and the mark are as good. Upgrade rintaw-sampler for the speed.",
        stacklevel=3,
    )


def _code_in(function: Any) -> Iterator[CodeType]:
    """A function's code, and that of the functions which it wraps."""
    yield function.__code__
    for cell in function.__closure__ or ():
        if inspect.isfunction(cell.cell_contents) and cell.cell_contents is not function:
            yield from _code_in(cell.cell_contents)


@cache
def _digest(codes: tuple[tuple[str, CodeType], ...]) -> str:
    """Each code comes with its file, since two that differ only in their default arguments compare equal."""
    sources = (inspect.getsource(code) for _, code in codes)
    # An indented function parses as the body of a statement. Taking the indent off would change its longer strings.
    trees = [ast.parse(f"if True:\n{source}" if source[0].isspace() else source) for source in sources]
    return hashlib.sha256(ascii(_outline(trees)).encode()).hexdigest()[:12]


def _outline(node: object) -> object:
    """A syntax tree as nested lists. Empty fields are left out, since new versions of Python add them."""
    if isinstance(node, list):
        return [_outline(each) for each in node if not _is_docstring(each)]
    if not isinstance(node, ast.AST):
        return node
    fields = sorted((name, value) for name, value in ast.iter_fields(node) if value not in (None, []))
    return [type(node).__name__, *([name, _outline(value)] for name, value in fields if name not in _WITHOUT_EFFECT)]


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
