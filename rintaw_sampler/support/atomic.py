"""Writes a file so that it appears whole or not at all, and outlasts a power cut."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def atomic_write(path: str | os.PathLike[str], *, private: bool = False, overwrite: bool = True) -> Iterator[IO[bytes]]:
    """Gives an open draft, which takes the place of `path` if the block ends well, and is removed if not.

    The draft's `name` is its path, for writers that want one. A path that cannot be written raises OSError before the
    block starts. Links are followed, and a replaced file keeps its permissions.

    Args:
        path: the file to write.
        private: give the file mode 0o600 from its first byte. Windows has no modes: there the folder's rights apply.
        overwrite: if False, raise FileExistsError where `path` exists, even if it appears while the block runs.
    """
    if not overwrite and os.path.lexists(path):
        raise FileExistsError(errno.EEXIST, "it already exists")
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise OSError(errno.EINVAL, "it exists and is not a plain file")
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, "it is read-only")
    draft = target.with_name(f".rintaw-{secrets.token_hex(8)}.part")
    mode = 0o600 if private else 0o666
    try:
        with open(draft, "x+b", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if target.exists() and not private:
                shutil.copymode(target, draft)
            yield file
        with open(draft, "r+b") as file:  # A compressor may have closed the first handle.
            os.fsync(file.fileno())
        if not overwrite:
            target.touch(mode, exist_ok=False)  # Claims the name. A hard link would too, but FAT drives have none.
        draft.replace(target)
        sync_folder(target.parent)
    finally:
        draft.unlink(missing_ok=True)


def sync_folder(folder: str | os.PathLike[str]) -> None:
    """Makes the names in a folder outlast a power cut. Until then, a file that was created or renamed can be lost."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except PermissionError:  # Windows cannot open a folder, and nor can anyone who may only write to it.
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some network file systems cannot sync a folder.
            raise
    finally:
        os.close(descriptor)


def make_private_folder(folder: Path) -> None:
    """Creates a folder with mode 0o700, and any missing parents, so that they outlast a power cut."""
    missing = [each for each in (folder, *folder.parents) if not each.exists()]
    folder.mkdir(0o700, parents=True, exist_ok=True)
    for created in missing:
        sync_folder(created.parent)


def sync_tree(folder: Path) -> None:
    """Makes all that a folder holds outlast a power cut."""
    for path in (folder, *folder.rglob("*")):
        if path.is_dir():
            sync_folder(path)
        else:
            with path.open("r+b") as file:
                os.fsync(file.fileno())
