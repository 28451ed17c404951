"""The part of a committed record that a bundle shows, the proof that it is whole, and the price in alpha."""

import json
import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ..detection.detector import Detector
from ..detection.result import Detection
from ..errors import InputError
from ..key import Key
from ..methods.budget import split, split_evenly
from ..record.folder import Record
from ..record.name_tree import DEPTH, root_of
from ..record.statements import HASH_PATTERN, LISTINGS, Listing, Statement
from ..record.storage import EXCERPT
from ..support.devices import CPU
from .stated_columns import share_for_pairs


@dataclass(frozen=True)
class Excerpt:
    """A statement with the listings that are shown. One in version 1 cannot be divided, so all of it is shown.

    Attributes:
        paths: for each listing's digest, the path in the tree of names from its recipient's leaf to the root.
    """

    statement: Statement
    paths: dict[str, list[str]]

    @classmethod
    def of(cls, statement: Statement, recipients: Collection[str | None]) -> Excerpt:
        """The excerpt of the owner's statement for these recipients. None stands for the rows that have none."""
        shown = tuple(each for each in statement.listings if each.recipient in recipients)
        tree = statement.name_tree()
        return cls(replace(statement, listings=shown), {each.digest: tree.path(each.recipient) for each in shown})

    @classmethod
    def read(cls, statement: Statement, record: Path) -> Excerpt | None:
        """The excerpt in a bundle's record, or None unless each listing is proved to be its recipient's only one."""
        if not statement.listing_digests:
            return cls(statement, {})
        try:
            stored = json.loads((record / EXCERPT).read_bytes())
            paths = {digest: stored[digest] for digest in statement.listing_digests if digest in stored}
            listings = [Listing((record / LISTINGS / f"{digest}.txt").read_bytes()) for digest in paths]
            is_proved = all(_leads_to_root(each, paths[each.digest], statement) for each in listings)
        except OSError, InputError, ValueError, TypeError, KeyError, RecursionError:
            return None
        is_in_place = [each.digest for each in listings] == list(paths)
        return cls(replace(statement, listings=tuple(listings)), paths) if is_proved and is_in_place else None

    @property
    def texts(self) -> dict[str, bytes]:
        """The files that a bundle's record holds beside those that were committed to, by their paths within it."""
        proof = {EXCERPT: json.dumps(self.paths, indent=1).encode()} if self.statement.listing_digests else {}
        return self.statement.texts | proof

    @property
    def share(self) -> float:
        """The Bonferroni weight of this choice among all the sets of recipients that the owner could have shown.

        Each size of set has a weight, which is greatest for one recipient. The sets of one size share it equally.
        """
        count, shown = len(self.statement.listing_digests), len(self.paths)
        by_size = split(1.0, [(1 + abs(size - 1)) ** -2 for size in range(count + 1)])
        return split_evenly(by_size[shown], math.comb(count, shown))

    def misfiles(self, record: Record) -> bool:
        """Whether a listing has a part that was drawn for someone else."""
        recipients = {part.path: part.facts.recipient for part in record.parts}
        listed = ((record.path / name, each.recipient) for each in self.statement.listings for name in each.files)
        return any(recipients.get(path, recipient) != recipient for path, recipient in listed)

    def test(
        self, suspect: Path, key: Key, record: Path, alpha: float, releases: int, columns: Mapping[str, str]
    ) -> Detection:
        """A bundle's test. It pays for the choice of recipients, of `columns`, and of one among so many releases."""
        detector = Detector.of(key, record=record, columns=columns, alpha=alpha, device=CPU)
        share = share_for_pairs(split_evenly(self.share, releases), detector, suspect)
        return replace(detector, share=share).detect(suspect)


def _leads_to_root(listing: Listing, path: list[str], statement: Statement) -> bool:
    is_path = len(path) == DEPTH and all(re.fullmatch(HASH_PATTERN, each) for each in path)
    return is_path and isinstance(path, list) and root_of(listing.recipient, listing.digest, path) == statement.root
