"""The files that SDV reads and writes."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from rintaw_sampler.adapter import InputError, comes_from, missing_extra

_PICKLE = b"\x80"


class OutputExists(InputError, AssertionError):
    """An output file that is already there. SDV raises AssertionError for this."""


def load_synthesizer(path: Path, device: str | None) -> object | None:
    """The synthesizer that SDV's `save` wrote, or None if the file is no pickle."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        if file.read(1) != _PICKLE:
            return None
    if find_spec("sdv") is None:
        raise missing_extra(path, "sdv")
    from sdv.utils import load_synthesizer as load

    try:
        model: object = load(str(path))
    except ModuleNotFoundError as error:
        if not (error.name or "").startswith("sdv.metadata."):
            raise
        raise InputError(
            f"{path} was saved by another major version of SDV than the {version('sdv')} installed here."
            " Install the version that saved it, or fit the model again."
        ) from error
    if not comes_from(model, "sdv"):
        raise InputError(f"{path} holds a {type(model).__name__}, not an SDV synthesizer. Pass it as module:object.")
    network = getattr(model, "_model", None)
    if device is not None and network is not None and hasattr(network, "set_device"):
        network.set_device(torch.device(device))
    return model


def pop_destination(model: Any, options: dict[str, Any]) -> Path | None:
    """Take the output path out of a call's arguments, where it would make SDV write every candidate."""
    if folder := options.pop("output_folder_path", None):
        [table_name] = model.get_metadata().tables
        os.makedirs(folder, exist_ok=True)
        return Path(folder, f"{table_name}.csv")
    path = options.pop("output_file_path", None)
    return Path(path) if path else None


@contextmanager
def written_to(path: Path | None) -> Iterator[Callable[[pd.DataFrame], pd.DataFrame]]:
    """Claim the file before any row is drawn, and give a function that writes the rows. A failure leaves no file."""
    if path is None:
        yield lambda rows: rows
        return
    try:
        path.touch(exist_ok=False)
    except FileExistsError:
        raise OutputExists(f"{path} already exists. Remove it, or choose another path.") from None
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None

    def write(rows: pd.DataFrame) -> pd.DataFrame:
        rows.to_csv(path, index=False)
        return rows

    try:
        yield write
    except BaseException:
        path.unlink(missing_ok=True)
        raise
