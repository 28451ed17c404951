"""Writes a report as one HTML page that needs no network and runs no script."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from ..errors import InputError
from ..files.sources import PathLike, naming
from ..proof.report import one_in
from ..support.atomic import atomic_write

SIGNATURE = b'<meta name="generator" content="rintaw-sampler">'  # near the top of page.html
_HEAD_BYTES = 256


@contextmanager
def report_file(path: PathLike) -> Iterator[Callable[..., None]]:
    """Claims a path before the work starts, and gives `write(template, **facts)`, which fills it whole or not at all.

    Only an earlier report is ever replaced, so a slip cannot cost a table, a model or a key.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"The report needs a path, not a {type(path).__name__}.")
    with ExitStack() as stack:
        with naming(path, "write"):
            if Path(path).suffix.lower() not in (".html", ".htm"):
                raise InputError("a report is a web page, so end its name in .html")
            target = Path(os.path.realpath(path))
            _spare_other_files(target)
            file = stack.enter_context(atomic_write(target))

        def write(template: str, **facts: object) -> None:
            page = _render(template, facts)
            with naming(path, "write"):
                file.write(page.encode())
                stack.close()

        yield write


def _spare_other_files(target: Path) -> None:
    if target.is_file():
        with target.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        if head and SIGNATURE not in head:
            raise InputError("it exists and is not an earlier report; choose another name")


def visible(text: str) -> str:
    """Text with its control, direction and broken characters spelled out, so that it shows what it holds."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def _render(template: str, facts: dict[str, object]) -> str:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(__package__, "."), PackageLoader("rintaw_sampler.proof", ".")]),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: visible(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(one_in=one_in, number="{:,}".format, percent="{:.0%}".format)
    made = datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC")
    return environment.get_template(template).render(facts, made=made, version=version("rintaw-sampler"))
