"""What marking and detection need from a method."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from ..errors import InputError
from ..format.keyed import KeyedCells
from ..format.ranks import Distributions, Ranks
from .evidence import Reading
from .tournament import Pool


@dataclass(frozen=True)
class Strength:
    """How strongly a pool was marked.

    Attributes:
        variety: the generator's effective number of distinct rows: 1 / the chance that two candidates are the same.
        seed_layer: the seed layer's mean weight in a row's priority, from 0 to 1.
        rank_layer: the same for the rank layer. Noise makes up the rest.
    """

    variety: float
    seed_layer: float
    rank_layer: float


@dataclass(frozen=True, eq=False)
class Survey:
    """A fair sample of a generator's recent candidates, from which a method learns what they are like."""

    cells: KeyedCells
    distributions: Distributions
    channel_signs: Tensor  # [CHANNELS]: the recipient's
    polarity: int  # that of the run
    release_rows: float  # the size of the release that the mark must suit


class Scorer(ABC):
    """A method, fitted to one generator, key and size of release."""

    strength: Strength | None = None  # of the last pool
    steady_groups: tuple[int, ...] = ()  # These have steady seeds, counted among the groups that can have them.

    @abstractmethod
    def priorities(self, pool: Pool, ranks: Ranks) -> Tensor:
        """Each candidate's claim to a place: [rows]."""

    @abstractmethod
    def scores(self, cells: KeyedCells, ranks: Ranks) -> tuple[Tensor, Tensor]:
        """For rows that do not compete on their own: a score of variance 1, and the match chance that limits it."""


class Method(ABC):
    """A way to mark rows, and to read the mark back."""

    name: ClassVar[str]
    version: ClassVar[int]  # This is the format version that it writes.
    candidates: float  # rows drawn for each row kept
    needs_reference: bool = False  # whether the mark is whole only with the generator's own ranks

    @abstractmethod
    def fit(self, survey: Survey, previous: Scorer | None = None) -> Scorer:
        """Prepares to mark candidates like those of the survey. `previous` marked the rows so far."""

    @abstractmethod
    def read(self, rows: KeyedCells, reference: KeyedCells | None, share: float) -> Iterator[list[Reading]]:
        """The tests on a table's distinct rows, for each format version. They divide this share of alpha.

        Versions that are worked out together come in one list.
        """

    @property
    def required_columns(self) -> tuple[object, ...]:
        """The columns that must be scored, even if they look like identifiers."""
        return ()


def require_method(method: object) -> Method:
    if not isinstance(method, Method):
        raise InputError(f"method must be Layered(...) or Paper(...), not {type(method).__name__}.")
    return method
