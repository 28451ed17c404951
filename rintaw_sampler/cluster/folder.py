"""A job's folder: the manifest, and which shards are there."""

import json
import os
import shutil
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path

from ..errors import GeneratorError, InputError
from ..files.sources import PathLike, naming
from ..support.atomic import atomic_write
from .runtime import ClusterError

FORMAT = 1
# Readers of data sets pass over names that start with "_" or ".".
MANIFEST, SUCCESS, OPENINGS, ATTEMPTS = "_rintaw.json", "_SUCCESS", ".openings", ".attempts"


@dataclass(frozen=True)
class Manifest:
    """What a job's shards must have in common. Nothing here is secret."""

    key: str  # the fingerprint of the key that marks the rows, which differs from release to release
    model: list[str]  # hashes, of which one must match
    rows: int
    shard_rows: int
    first_row: int
    method: str
    fast: bool
    ignore: list[str]
    recipient: str | None  # a keyed hash
    seed: int  # it gives the rows only together with the key
    stratify: list[str] = field(default_factory=list)
    record: str | None = None  # a keyed hash of its path

    @property
    def numbers(self) -> range:
        """The numbers of the job's rows."""
        return range(self.first_row, self.first_row + self.rows)

    def shards(self) -> dict[str, range]:
        """Each shard's file name, and its rows' numbers."""
        parts = [self.numbers[start : start + self.shard_rows] for start in range(0, self.rows, self.shard_rows)]
        digits = max(5, len(str(len(parts))))
        return {f"part-{index:0{digits}}.parquet": part for index, part in enumerate(parts)}

    def differences(self, other: Manifest) -> list[str]:
        """What tells this stored job from another. A setting of the method that it does not name may be anything."""
        alike = {
            "model": bool(set(self.model) & set(other.model)),
            "method": other.method == self.method or other.method.startswith(self.method.removesuffix(")") + ", "),
        }
        names = [each.name for each in fields(self)]
        differing = [name for name in names if not alike.get(name, getattr(self, name) == getattr(other, name))]
        return ["key or release" if name == "key" else name for name in differing]


class Folder:
    """A shard is done when its file exists, since the file appears whole or not at all."""

    def __init__(self, path: PathLike) -> None:
        self.path = shared_folder(path)

    def begun(self) -> Manifest | None:
        """The manifest of the job that has shards here. A folder with none is free for any job."""
        with naming(self.path, "write"):
            self.path.mkdir(parents=True, exist_ok=True)
            if not self._data():
                return None
        if (found := self._manifest()) is None:
            raise InputError(f"{self.path} already holds other files. Give each job a new or empty folder.")
        return found

    def start(self, wanted: Manifest) -> Manifest:
        """Begin a job, or check that the one which has begun here is the same. Returns its manifest."""
        if (found := self.begun()) is None:
            shutil.rmtree(self.path / OPENINGS, ignore_errors=True)
            with naming(self.path, "write"), atomic_write(self.path / MANIFEST) as file:
                file.write(json.dumps({"format": FORMAT, **asdict(wanted)}, indent=1).encode())
            return wanted
        if differences := found.differences(wanted):
            raise InputError(
                f"{self.path} holds a job that differs in: {', '.join(differences)}."
                " Resume it with the arguments that started it, or use a new folder."
            )
        if strangers := self._data() - found.shards().keys():
            raise InputError(f"{self.path} holds {min(strangers)}, which is not one of the job's shards. Move it away.")
        return found

    def missing(self, manifest: Manifest) -> list[tuple[str, range]]:
        present = self._data()
        return [(name, rows) for name, rows in manifest.shards().items() if name not in present]

    def require(self, manifest: Manifest) -> None:
        """Raise unless this process sees the folder that the driver does."""
        if self._manifest() != manifest:
            raise ClusterError(
                f"A worker does not find this job in {self.path}. The folder must be at the same path on every node,"
                " and used by one job at a time."
            )

    def claim(self, opening: list[str], first_row: int) -> None:
        """Raise if another copy of the model, at another row, has begun with the same values."""
        with naming(self.path, "write"):
            (self.path / OPENINGS).mkdir(exist_ok=True)
            for digest in opening:
                try:
                    with (self.path / OPENINGS / digest).open("x") as file:
                        file.write(str(first_row))
                except FileExistsError:
                    if (self.path / OPENINGS / digest).read_text() != str(first_row):
                        raise GeneratorError(
                            "Every copy of the model starts with the same values, so shards would repeat each other."
                            " Keep its random generator as an attribute of the model, or use the global one;"
                            " put a column that only counts rows in ignore=."
                        ) from None

    def count_attempt(self, shard: str) -> int:
        """How often a shard has been started since `reopen`, this time included."""
        with naming(self.path, "write"), (self.path / ATTEMPTS / shard).open("ab") as tally:
            tally.write(b"|")
            return tally.tell()

    def reopen(self) -> None:
        """Make ready for more shards."""
        with naming(self.path, "write"):
            (self.path / SUCCESS).unlink(missing_ok=True)
            shutil.rmtree(self.path / ATTEMPTS, ignore_errors=True)
            (self.path / ATTEMPTS).mkdir(exist_ok=True)

    def finish(self) -> None:
        """Clear away what the workers left, and write the sign that every shard is there."""
        with naming(self.path, "write"):
            for partial in self.path.glob(".rintaw-*.part"):
                partial.unlink(missing_ok=True)
            for name in OPENINGS, ATTEMPTS:
                shutil.rmtree(self.path / name, ignore_errors=True)
            (self.path / SUCCESS).touch()

    def _manifest(self) -> Manifest | None:
        if not (self.path / MANIFEST).exists():
            return None
        with naming(self.path / MANIFEST):
            try:
                content = json.loads((self.path / MANIFEST).read_bytes())
                if content.pop("format") == FORMAT:
                    return Manifest(**content)
            except ValueError, TypeError, KeyError, AttributeError:
                pass
            raise InputError("it is damaged, or from another release; start the job again in a new folder")

    def _data(self) -> set[str]:
        return {name for name in os.listdir(self.path) if not name.startswith((".", "_"))}


def shared_folder(folder: PathLike) -> Path:
    """The folder's path as workers need it, whatever their working directory."""
    if not isinstance(folder, str | os.PathLike) or not os.fspath(folder):
        raise InputError("Give the path of a folder, as text or a pathlib.Path.")
    if "://" in os.fspath(folder):
        raise InputError("The folder must be a path that every node has, not a URL. Mount the bucket.")
    return Path(folder).expanduser().absolute()
