"""Finding the model that `rintaw sample` is pointed at."""

import os
import pkgutil
import re
import sys
from pathlib import Path

from ..errors import InputError, RintawError
from .registry import registered

_IMPORT = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")


def load_model(spec: str, *, device: str | None = None) -> object:
    """The model in an SDV or ctgan file, a TabSyn folder or export, or at `module:object`.

    SDV and ctgan files are pickles, which can run code, and a module is looked for in the working directory too.
    """
    path = Path(spec).expanduser()
    try:
        if spec and os.path.exists(path):
            return _from_path(path, device)
        if _IMPORT.fullmatch(spec):
            return _from_module(spec)
    except RintawError:
        raise
    except Exception as error:
        reason = " ".join(str(error).split())
        raise InputError(f"Cannot load {spec}: {type(error).__name__}: {reason}") from error
    raise InputError(f"There is no file or folder {spec}. A model in Python code is given as module:object.")


def _from_path(path: Path, device: str | None) -> object:
    for adapter in registered().adapters:
        if (model := adapter.load(path, device)) is not None:
            return model
    raise InputError(f"{path} is not an SDV file, a ctgan file, or a TabSyn folder or export.")


def _from_module(spec: str) -> object:
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # last, so that a stray file cannot stand in for an installed package
    return pkgutil.resolve_name(spec.replace(".py:", ":"))
