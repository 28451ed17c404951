"""The names of releases, and where their records lie within a record's folder."""

import hashlib
import os
import re
import unicodedata
from pathlib import Path

from ..errors import KEY_TEXT, InputError
from ..files.sources import naming
from .storage import missing

RELEASES = "releases"
# An empty file with this ending stands beside each release's folder, so that the loss of a whole release shows.
FILED = ".filed"
# A folder's name begins with at most this many characters of the release's, so that it fits any file system.
_MAX_STEM = 40
# It ends with this many digits of a hash, which keep apart names that differ only in case or punctuation.
_HASH_DIGITS = 12
_FOLDER_NAME = re.compile(rf"[A-Za-z0-9-]*_[0-9a-f]{{{_HASH_DIGITS}}}")


def release_name(name: object) -> str:
    """A release's name as it is stored, which is the text that `Key.derive` hashes."""
    if not isinstance(name, str) or not (text := unicodedata.normalize("NFC", name).strip()):
        raise InputError("A release is named by a text that is not empty, such as '2027-03'.")
    if KEY_TEXT.search(text):
        raise InputError("Expected the name of a release, not the text of a key.")
    return text


def release_folder(record: Path, name: str) -> Path:
    """Where a release is filed. Only ASCII letters and digits of its name reach the path."""
    stem = "-".join(re.findall("[A-Za-z0-9]+", name))[:_MAX_STEM]
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()
    return record / RELEASES / f"{stem}_{digest[:_HASH_DIGITS]}"


def note_as_filed(folder: Path) -> None:
    """Notes that a release's record has been begun in this folder."""
    folder.with_suffix(FILED).touch(0o600)


def release_folders(record: Path, manifest: str) -> list[Path]:
    """The folders of a record's releases. One that a writer has only just made has no manifest, and is left out."""
    with naming(record):
        listed = set(os.listdir(record / RELEASES)) if (record / RELEASES).is_dir() else set()
    folders = []
    for name in sorted(filter(_FOLDER_NAME.fullmatch, {name.removesuffix(FILED) for name in listed})):
        if (record / RELEASES / name / manifest).is_file():
            folders.append(record / RELEASES / name)
        elif name + FILED in listed:
            raise missing(f"the release in {record / RELEASES / name}")
    return folders
