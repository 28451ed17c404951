"""From a path to bytes or text: standard input, folders, compression and archives."""

import bz2
import csv
import gzip
import hashlib
import io
import json
import lzma
import os
import re
import shutil
import sys
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO, Any, Literal

import pyarrow as pa

from ..errors import InputError

PathLike = str | os.PathLike[str]

HEAD_BYTES = 4096
MOST_WRAPPINGS = 3  # a tar inside a gzip is two
# A batch ends at the first of these. Larger ones save little time, and cost memory.
BATCH_ROWS = 2**17
BATCH_CELLS = 2**22
BATCH_BYTES = 2**25

WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
PARQUET_SUFFIXES = {".parquet", ".pq", ".parq"}
JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
DELIMITED_SUFFIXES = {".csv", ".tsv", ".tab"}

# Suffix: (how the content starts, what wraps a binary stream, given a mode).
COMPRESSIONS: dict[str, tuple[bytes, Callable[[Any, str], Any]]] = {
    ".gz": (rb"\x1f\x8b", lambda stream, mode: gzip.GzipFile("", mode, 3, stream, mtime=0)),
    ".bz2": (rb"BZh\d(1AY&SY|\x17rE8P)", bz2.open),
    ".xz": (rb"\xfd7zXZ", lzma.open),
    ".zst": (
        rb"\x28\xb5\x2f\xfd",
        lambda stream, mode: (pa.CompressedInputStream if "r" in mode else pa.CompressedOutputStream)(stream, "zstd"),
    ),
}
_DAMAGE = (
    OSError,
    EOFError,
    NotImplementedError,  # from zipfile
    csv.Error,
    lzma.LZMAError,
    pa.ArrowException,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)
_JSON_START = re.compile(r'\s*(\{\s*"[^"]*"\s*:|\[\s*(\{|\[|"[^"]*"\s*[,\]]))')
_MARKUP_START = re.compile(r"\s*<(\?xml|!doctype|html|table)", re.IGNORECASE)


@dataclass(frozen=True)
class Source:
    """A file's content, unpacked. The stream of a workbook or a Parquet file can seek."""

    kind: Literal["parquet", "workbook", "json", "text"]
    stream: IO[bytes]
    suffix: str
    encoding: str = "utf-8"

    def text(self) -> IO[str]:
        return io.TextIOWrapper(self.stream, self.encoding, newline="")


class _Rejoined(io.RawIOBase):
    """A stream with its first bytes put back."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self.head, self.rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self.head.read(len(buffer)) or self.rest.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def format_suffix(path: PathLike) -> str:
    """The suffix that names a file's format: ".csv" for "rows.CSV.gz"."""
    name = PurePath(os.fspath(path).lower())
    return PurePath(name.stem).suffix if name.suffix in COMPRESSIONS else name.suffix


@contextmanager
def naming(path: PathLike, verb: str = "read") -> Iterator[None]:
    """Turns whatever is wrong with a file into one line that names it."""
    try:
        yield
    except (InputError, UnicodeError, *_DAMAGE) as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        if isinstance(error, UnicodeDecodeError):
            cause = "it is not Parquet, a workbook, or text in UTF-8 or UTF-16. Save it again as 'CSV UTF-8'"
        where = "standard input" if os.fspath(path) == "-" else repr(os.fspath(path))
        raise InputError(f"Cannot {verb} {where}: {cause.rstrip('.')}.") from None


@contextmanager
def opened(path: PathLike) -> Iterator[Source]:
    """Opens a file, and tells its format by its content."""
    with naming(path), ExitStack() as stack:
        stream = sys.stdin.buffer if os.fspath(path) == "-" else stack.enter_context(open(path, "rb"))
        yield _unpack(stream, format_suffix(path), stack, 0)


def _unpack(stream: IO[bytes], suffix: str, stack: ExitStack, depth: int) -> Source:
    if depth > MOST_WRAPPINGS:
        raise InputError("it is packed too many times over; unpack it first")
    head = stream.read(HEAD_BYTES)
    if not head:
        raise InputError("it is empty")
    whole = io.BufferedReader(_Rejoined(head, stream), 2**18)
    for start, wrap in COMPRESSIONS.values():
        if re.match(start, head):
            return _unpack(stack.enter_context(wrap(whole, "rb")), suffix, stack, depth + 1)
    if not head.startswith((b"PAR1\x15", b"PK\x03\x04", b"\xd0\xcf\x11\xe0")) and head[257:263] != b"ustar\0":
        return _text_source(whole, head, suffix)

    if depth or not stream.seekable() or stream.tell() != len(head):
        stream = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(whole, stream)
    stream.seek(0)
    if head.startswith(b"PAR1"):
        return Source("parquet", stream, suffix)
    if head.startswith(b"\xd0\xcf"):
        return Source("workbook", stream, suffix)
    if head.startswith(b"PK\x03"):
        archive = stack.enter_context(zipfile.ZipFile(stream))
        if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
            return Source("workbook", stream, suffix)
        name = _only_member([member.filename for member in archive.infolist() if not member.is_dir()])
        try:
            member: Any = archive.open(name)
        except RuntimeError:
            raise InputError("it has a password or an unusual compression; unpack it first") from None
    else:
        tar = stack.enter_context(tarfile.TarFile(fileobj=stream))
        name = _only_member([member.name for member in tar if member.isfile()])
        member = tar.extractfile(name)
    return _unpack(stack.enter_context(member), format_suffix(name), stack, depth + 1)


def _text_source(stream: IO[bytes], head: bytes, suffix: str) -> Source:
    encoding = json.detect_encoding(head)
    start = head.decode(encoding, "replace")
    if _MARKUP_START.match(start):
        raise InputError("it is HTML or XML; open it in a spreadsheet and save it as CSV or .xlsx")
    if suffix in PARQUET_SUFFIXES or suffix in WORKBOOK_SUFFIXES - {".xls"}:  # Many an export names its text .xls.
        raise InputError(f"its content is not what {suffix} files hold; it is damaged or has the wrong suffix")
    return Source("json" if suffix in JSON_SUFFIXES or _JSON_START.match(start) else "text", stream, suffix, encoding)


def _only_member(names: list[str]) -> str:
    names = [name for name in names if not PurePath(name).name.startswith(".")]
    if len(names) != 1:
        raise InputError(f"the archive holds {len(names)} files, not one; unpack it first")
    return names[0]


def table_files(folder: PathLike) -> list[Path]:
    """A data set's files, without the hidden and unfinished ones that Spark, Ray and others leave beside them."""

    def refuse(error: OSError) -> None:
        raise error

    files = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if "=" in name or not name.startswith((".", "_"))]
        files += [Path(parent, name) for name in names if not name.startswith((".", "_"))]
    for suffixes in PARQUET_SUFFIXES, DELIMITED_SUFFIXES, JSON_SUFFIXES:
        if found := sorted(file for file in files if format_suffix(file) in suffixes):
            return found
    raise InputError("the folder holds no Parquet, CSV, TSV or JSON files")


def file_digest(path: PathLike) -> str:
    """The SHA-256 of a file, in hex. For a folder, that of the lines which `sha256sum` prints for its table files."""
    with naming(path):
        if os.path.isdir(path):
            lines = [f"{file_digest(file)}  {file.relative_to(path).as_posix()}\n" for file in table_files(path)]
            return hashlib.sha256(os.fsencode("".join(lines))).hexdigest()
        if os.fspath(path) == "-" or (os.path.exists(path) and not os.path.isfile(path)):
            raise InputError("a stream can be read only once, so it has no hash to record; save it to a file first")
        with open(path, "rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
