"""From a path to its content: standard input, compression and archives, and which format is inside."""

import io
import lzma
import os
import re
import shutil
import sys
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Hashable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import IO, Any

import pyarrow as pa

from ..errors import InputError
from .guesses import Guess, code_page
from .private_csv import csv
from .text import code_pages
from .urls import database_file, is_url, shown

PathLike = str | os.PathLike[str]

HEAD_BYTES = 2**14
MOST_WRAPPINGS = 3  # a tar inside a gzip is two
# A batch ends at the first of these. Larger ones save little time, and cost memory.
BATCH_ROWS = 2**17
BATCH_CELLS = 2**22
BATCH_BYTES = 2**25

WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".ods"}  # Many an export names its text .xls.
PARQUET_SUFFIXES = {".parquet", ".pq", ".parq"}
JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
DELIMITED_SUFFIXES = {".csv", ".tsv", ".tab"}
COMPRESSED_SUFFIXES = {".gz", ".bz2", ".xz", ".zst"}

# How each format starts.
_BINARY = {
    "compressed": rb"\x1f\x8b|BZh\d(1AY&SY|\x17rE8P)|\xfd7zXZ|\x28\xb5\x2f\xfd",
    "zip": rb"PK\x03\x04",
    "tar": rb".{257}ustar( +)?\0",
    "workbook": rb"\xd0\xcf\x11\xe0",
    "Parquet": rb"PAR1\x15",
    "Feather": rb"ARROW1\0",
    "Arrow stream": rb"\xff{4}",
    "ORC": rb"ORC.{0,64}[\0-\x08]",
    "SQLite": rb"SQLite format 3\0",
    "DuckDB": rb".{8}DUCK..\0",
    "Stata": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\0",
    "SPSS": rb"\$FL[23]@",
    "SPSS portable": rb".{0,500}SPSS PORT FILE",
    "SAS": rb"\0{12}\xc2\xea\x81\x60",
    "SAS transport": rb"HEADER RECORD\*{7}LIB",
}
_REFUSED = {
    "a pg_dump archive; turn it into SQL with `pg_restore --file`": rb"PGDMP",
    "Avro; save it as Parquet": rb"Obj\x01",
    "R's own format; save it with write.csv": rb"RD[XAB]\d\n|X\n\0\0",
    "a pickle, which is never opened since it can run code; save it as Parquet": rb"\x80[\x02-\x05]",
    "a NumPy array; load it and pass the array": rb"\x93NUMPY",
    "HDF5; save it as Parquet": rb"\x89HDF",
    "Feather version 1; save it as Parquet": rb"FEA1",
    "an Access database; export its tables": rb"\0\x01\0\0Standard (Jet|ACE)",
    "a PDF; export the table": rb"%PDF-",
    "a 7-Zip or RAR archive; unpack it first": rb"7z\xbc\xaf|Rar!\x1a",
}
_TEXT = {
    "JSON": r'\s*(\{\s*"[^"]*"\s*:|\[\s*(\{|\[|"[^"]*"\s*[,\]]))',
    "markup": r"\s*<(\?xml|!doctype|html|table)",
    "SQL dump": r"(\s|--[^\n]*\n|/\*.*?\*/;?|\\[^\n]*\n)*+(create (\w+ ){0,3}(table|database|schema) |drop table "
    r"|insert (\w+ )*into |pragma \w+ ?=|begin( transaction)?;|start transaction;|set [@\w]+( ?=| \w+;)|use \S+;?\s*\n"
    r"|lock tables |copy [^\n]* from stdin)",
}
_DECLARES_UTF8 = re.compile(rb"(?m)^(/\*!\d+ )?SET NAMES utf8")
_DAMAGE = (OSError, EOFError, NotImplementedError, csv.Error, pa.ArrowException, tarfile.TarError, zipfile.BadZipFile)


@dataclass(frozen=True)
class Source:
    """A file's content, unpacked, or a database."""

    kind: str
    path: str = field(repr=False)  # of a binary format's own file, or a URL
    suffix: str = ""
    stream: Any = None  # of the bytes of a text format
    encodings: tuple[str, ...] = ()  # the likeliest, and any others that would give other letters
    guesses: list[Guess] = field(default_factory=list)  # what its reader finds in doubt
    table: str | None = None  # the one to read, in a format that holds several


@dataclass(frozen=True)
class Listing:
    """What a database, a dump or a workbook holds, by name. A file that is just one table names no tables."""

    tables: dict[str, tuple[Hashable, ...]] = field(default_factory=dict)  # their columns, where those are known
    skipped: dict[str, str] = field(default_factory=dict)  # what is left out on purpose, and why
    unreadable: dict[str, str] = field(default_factory=dict)  # what may hold rows but cannot be read, and why


@contextmanager
def decoded(source: Source, exact: bool = False, errors: str = "strict") -> Iterator[IO[str]]:
    """A text format's characters, from the start. Any rival code page is noted as a guess, or refused if `exact`."""
    likeliest, *rivals = source.encodings
    if exact and rivals:
        raise InputError(f"its code page could be {' or '.join(source.encodings)}; save it again as 'CSV UTF-8'")
    source.guesses[:] = [code_page(likeliest, rival) for rival in rivals]
    source.stream.seek(0)
    text = io.TextIOWrapper(source.stream, likeliest, errors, newline="")
    try:
        yield text
    finally:
        text.detach()


def batch_rows(columns: float, row_bytes: float = 1) -> int:
    return max(1, int(min(BATCH_ROWS, BATCH_CELLS / max(1, columns), BATCH_BYTES / max(1, row_bytes))))


def format_suffix(path: PathLike) -> str:
    """The suffix that names a file's format: ".csv" for "rows.CSV.gz"."""
    name = PurePath(os.fspath(path).lower())
    return PurePath(name.stem).suffix if name.suffix in COMPRESSED_SUFFIXES else name.suffix


def is_stream(path: str) -> bool:
    """Whether it can be read only once."""
    return path == "-" or (os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path))


@contextmanager
def naming(path: PathLike, verb: str = "read") -> Iterator[None]:
    """Turns whatever is wrong with a file into one line that names it."""
    try:
        yield
    except (InputError, UnicodeError, MemoryError, *_DAMAGE) as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        if isinstance(error, UnicodeDecodeError):
            cause = "it is neither text in one encoding nor a format that is read. Save it again as 'CSV UTF-8'"
        elif isinstance(error, MemoryError):
            cause = "it unpacks to more than there is memory for"
        where = "standard input" if os.fspath(path) == "-" else repr(shown(os.fspath(path)))
        raise InputError(f"Cannot {verb} {where}: {cause.rstrip('.')}.") from None


@contextmanager
def opened(path: PathLike) -> Iterator[Source]:
    """Opens a file, and tells its format by its content."""
    with naming(path), ExitStack() as stack:
        if is_url(name := database_file(os.fspath(path))):
            yield Source("database", name)
            return
        if shown(name) != name:
            raise InputError("there is no such file; give a database as a URL, such as postgresql://host/shop")
        stream = sys.stdin.buffer if name == "-" else stack.enter_context(open(name, "rb"))
        if is_stream(name):
            stream = stack.enter_context(open(name := _copy(stream, stack), "rb"))
        yield _unpack(stream, name, format_suffix(path), stack, 0)


def _copy(stream: IO[bytes], stack: ExitStack) -> str:
    with open(Path(stack.enter_context(tempfile.TemporaryDirectory()), "table"), "wb") as copy:
        shutil.copyfileobj(stream, copy)
    return copy.name


def _unpack(stream: IO[bytes], path: str, suffix: str, stack: ExitStack, depth: int) -> Source:
    if depth > MOST_WRAPPINGS:
        raise InputError("it is packed too many times over; unpack it first")
    if not (head := stream.read(HEAD_BYTES)):
        raise InputError("it is empty")
    stream.seek(0)
    if refusal := _first_match(_REFUSED, head):
        raise InputError(f"it is {refusal}")
    if not (kind := _first_match(_BINARY, head)):
        return _text_source(stream, head, suffix)
    if kind == "compressed":
        return _unpack(stack.enter_context(_decompressed(stream)), path, suffix, stack, depth + 1)
    if depth:
        path = _copy(stream, stack)
    if kind == "zip":
        archive = stack.enter_context(zipfile.ZipFile(path))
        if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
            return Source("workbook", path)
        name = _only_member([member.filename for member in archive.infolist() if not member.is_dir()])
        try:
            member: Any = archive.open(name)
        except RuntimeError:
            raise InputError("it has a password or an unusual compression; unpack it first") from None
    elif kind == "tar":
        tar = stack.enter_context(tarfile.TarFile(path))
        member = tar.extractfile(name := _only_member([member.name for member in tar if member.isfile()]))
    else:
        return Source(kind, path)
    return _unpack(stack.enter_context(_unpacking(member)), path, format_suffix(name), stack, depth + 1)


def _decompressed(stream: IO[bytes]) -> Any:
    from xopen import xopen

    return _unpacking(xopen(stream, "rb", threads=0))


@contextmanager
def _unpacking(stream: Any) -> Iterator[IO[bytes]]:
    """Each decompressor has an error class of its own."""
    try:
        with stream:
            yield stream
    except Exception as error:
        if isinstance(error, zlib.error | lzma.LZMAError) or re.search("zlib|zstd|isal", repr(type(error)), re.I):
            raise InputError(f"it is damaged ({error})") from None
        raise


def _first_match(patterns: dict[str, Any], head: bytes | str) -> str | None:
    flags = re.DOTALL | (re.IGNORECASE if isinstance(head, str) else 0)
    return next((name for name, pattern in patterns.items() if re.match(pattern, head, flags)), None)


def _text_source(stream: IO[bytes], head: bytes, suffix: str) -> Source:
    if suffix in PARQUET_SUFFIXES | WORKBOOK_SUFFIXES:
        raise InputError(f"its content is not what {suffix} files hold; it is damaged or has the wrong suffix")
    # Binary cells in a dump would mislead the search for its encoding.
    encodings = ("utf-8-sig",) if _DECLARES_UTF8.search(head) else code_pages(stream)
    kind = "JSON" if suffix in JSON_SUFFIXES else "SQL dump" if suffix == ".sql" else "text"
    kind = _first_match(_TEXT, head.decode(encodings[0], "replace")) or kind
    if kind == "markup":
        raise InputError("it is HTML or XML; open it in a spreadsheet and save it as CSV or .xlsx")
    return Source(kind, "", suffix, stream, encodings)


def _only_member(names: list[str]) -> str:
    names = [name for name in names if not PurePath(name).name.startswith(".")]
    if len(names) != 1:
        raise InputError(f"the archive holds {len(names)} files, not one; unpack it first")
    return names[0]
