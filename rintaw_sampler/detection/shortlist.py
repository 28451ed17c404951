"""Picks the releases to which a table's rows are matched in full, since that takes seconds for each.

Every release keeps its share of alpha whether or not it is picked, so leaving one out can never accuse more.

Rows vote for the release and recipient that has their closest candidate. A foreign row's closest candidate is as likely
to be one as another, so a recipient with more votes than their share of the candidates stands out.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from scipy.special import pdtrc

from ..format.cells import Cells
from ..matching.alignment import Alignment, JoinAlignment, aligned
from ..matching.candidates import Candidates
from ..matching.probe import closest
from .config import DetectConfig

# Up to this many releases are all matched in full. More would find fainter marks, and take longer.
MAX_UNLISTED_RELEASES = 4
# A release stands out if any recipient would get so many votes at most this often by chance. Higher searches more.
MAX_CHANCE = 0.05
# Where no one release stands out, each that is found lists this many more. With one, any miss would end the search.
MORE_PER_FINDING = 2

type Copy = tuple[DetectConfig, str | None]  # a release and a recipient


def needs_shortlist(config: DetectConfig) -> bool:
    return sum(bool(each.parts) for each in config.each_release) > MAX_UNLISTED_RELEASES


class Shortlist:
    """The order in which to search releases for one table, and whether each is worth the full match when it comes."""

    def __init__(self, config: DetectConfig, cells: Cells) -> None:
        self._order = config.each_release
        self._listed = set(self._order)
        self._is_diffuse = False
        self._voted_for = 0  # This many releases have a vote. They come first.
        if not needs_shortlist(config):
            return
        # A join on scored columns may have to read the whole record again, and the closest candidates say as much.
        alignments = [
            each
            for each in aligned(cells, config.pooled_families, config.stated)
            if not isinstance(each, JoinAlignment) or each.uses_unscored
        ]
        is_worth_a_vote = not config.is_quick or any(each.is_promising for each in alignments)
        chances = _chances(config, alignments) if is_worth_a_vote else {}
        ranked = sorted(chances, key=chances.__getitem__)
        standing_out = [release for release in ranked if chances[release] <= MAX_CHANCE]
        self._order = ranked + [release for release in self._order if release not in chances]
        self._listed = {*standing_out, *ranked[:1], *(release for release in self._order if not release.parts)}
        self._is_diffuse = len(standing_out) != 1
        self._voted_for = len(ranked)

    def __iter__(self) -> Iterator[DetectConfig]:
        return iter(self._order)

    def __contains__(self, release: DetectConfig) -> bool:
        return release in self._listed

    def note_found(self, release: DetectConfig) -> None:
        """In a table that draws on many releases, few or none stand out. So each that is found lists more."""
        if self._is_diffuse:
            following = self._order[self._order.index(release) + 1 : self._voted_for]
            self._listed.update([each for each in following if each not in self._listed][:MORE_PER_FINDING])


def _chances(config: DetectConfig, alignments: list[Alignment]) -> dict[DetectConfig, float]:
    """For each release with a vote, a Bonferroni bound on the chance that any recipient would do as well by luck."""
    copies = {part.path: (each, part.facts.recipient) for each in config.each_release for part in each.parts}
    ballots = [(each.candidates, rows) for each in alignments for rows in _voted_for(each) if len(rows)]
    chances: dict[DetectConfig, float] = {}
    for candidates, rows in ballots:
        sizes: Counter[Copy] = Counter()
        votes: Counter[Copy] = Counter()
        for pool, count in zip(candidates.pools, _by_pool(candidates, rows), strict=True):
            for copy in {copies[part.path] for part in candidates.parts_of[pool.facts.pool]}:
                sizes[copy] += pool.rows
                votes[copy] += count
        # A candidate that several releases hold votes for each of them, so all of those stand out.
        votes_per_candidate = len(rows) / sizes.total()
        for (release, recipient), count in (+votes).items():
            chance = pdtrc(count - 1, votes_per_candidate * sizes[release, recipient]) * len(sizes) * len(ballots)
            chances[release] = min(float(chance), chances.get(release, np.inf))
    return chances


def _voted_for(alignment: Alignment) -> Iterator[np.ndarray]:
    """The distinct candidates that equal a row, which show a few copies in a large table; and the closest to some."""
    yield np.unique(alignment.exact[alignment.exact >= 0])
    if not isinstance(alignment, JoinAlignment) and (alignment.exact < 0).any():
        yield np.unique(closest(alignment.suspect, alignment.candidates))


def _by_pool(candidates: Candidates, rows: np.ndarray) -> list[int]:
    """How often each pool holds one of these distinct candidates."""
    is_voted_for = np.zeros(len(candidates.distinct.first), bool)
    is_voted_for[rows] = True
    pools = candidates.pool_of(np.flatnonzero(is_voted_for[candidates.distinct.rows]))
    counts: list[int] = np.bincount(pools, minlength=len(candidates.pools)).tolist()
    return counts
