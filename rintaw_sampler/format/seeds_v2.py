"""The seeds of format version 2: rounded values, which outlive printing, in column groups of every size."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..support.devices import sort_rows
from .cells import hash_levels, is_text
from .hashing import mix
from .keyed import KeyedCells
from .seeds import MOST_PAIRS, MOST_SINGLES, NO_SEED, WORD_MASK, ColumnGroups, as_flags, column_variety, drawn_by_lot

# The forms of a word. PRESENT is COARSE, except that a missing cell leaves its group without a seed.
PRESENT, COARSE, FINE, EXACT = 0, 1, 2, 3
DIGITS = {PRESENT: 3, COARSE: 3, FINE: 6}
MOST_DECIMALS = 4  # of a number from 0.001 on. Printing four decimals leaves nothing of a smaller one anyway.
WHOLE_ROW = 1 << 15  # more columns than a table may have

# Beside single columns and pairs: (form, columns in each group, how many groups, weight).
TIERS = (
    (COARSE, WHOLE_ROW, 1, 0.6),
    (PRESENT, 3, 20, 0.6),
    (COARSE, 4, 16, 0.4),
    (COARSE, 5, 12, 0.3),
    *((COARSE, size, 8, 0.2) for size in (7, 10, 14, 22, 36)),
    (FINE, WHOLE_ROW, 1, 0.1),
    *((FINE, size, 6, 0.05) for size in (2, 4, 7)),
    (EXACT, WHOLE_ROW, 1, 0.03),
)
_LEAST_EXPONENT = 45  # a float32 is 0 or at least 1e-45


class GroupsV2(ColumnGroups):
    """Single columns and pairs drawn by lot, and the larger groups of TIERS."""

    BUCKETS = 4096
    SUBKEY = "seed signs 2"

    @classmethod
    def of(cls, cells: KeyedCells) -> Self:
        count, variety = len(cells.columns), column_variety(cells)
        singles = drawn_by_lot(cells, variety, torch.arange(count, device=cells.device), 1, MOST_SINGLES)
        pairs = drawn_by_lot(cells, variety, singles[:, 0], 2, MOST_PAIRS)

        # Large group j holds the columns of least mix(tag + j). So it changes only if one of those comes or goes.
        forms, sizes, weights = _tiers(cells.device)
        lots = mix(cells.tags + torch.arange(len(forms), device=cells.device)[:, None])
        in_large = lots <= sort_rows(lots.clone()).gather(1, sizes.clamp(max=count)[:, None] - 1)

        flags = torch.cat([as_flags(singles, count), as_flags(pairs, count), in_large])
        small = len(singles) + len(pairs), 0
        forms, weights = pad(forms, small, value=PRESENT), pad(weights, small, value=1.0)
        members = flags[:, None] & (forms[:, None] == torch.arange(EXACT + 1, device=cells.device))[:, :, None]
        numbers = (flags * cells.tags).sum(1) + forms
        repeated = (numbers[:, None] == numbers).tril(-1).any(1)
        return cls(members, numbers, weights).take((~repeated).nonzero()[:, 0])

    @property
    def needs_digits(self) -> Tensor:
        return self.members[:, FINE:].flatten(1).any(1)

    def words(self, cells: KeyedCells, forms: Sequence[int]) -> Tensor:
        words = cells.levels.new_empty((len(forms), len(cells.levels)))
        digits = [DIGITS.get(form) for form in forms]
        for some in cells.level_blocks():
            tags = cells.per_level(cells.tags, some)
            versions = rounded(cells.levels[some], set(digits))
            hashes = {each: hash_levels(numbers, tags).bitwise_and_(WORD_MASK) for each, numbers in versions.items()}
            for of_form, each in zip(words, digits, strict=True):
                of_form[some] = hashes[each]
        if PRESENT in forms:
            words[forms.index(PRESENT)].index_fill_(0, cells.missing, NO_SEED)
        return words


@cache
def _tiers(device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """The form, size and weight of each large group."""
    listed = [(form, size, weight) for form, size, groups, weight in TIERS for _ in range(groups)]
    forms, sizes, weights = torch.tensor(listed, dtype=torch.float32, device=device).T.contiguous()
    return forms.long(), sizes.long(), weights


def rounded(levels: Tensor, digits: Iterable[int | None]) -> dict[int | None, Tensor]:
    """Numbers rounded to float32, and then to each count of significant digits, with halves to even.

    Text is left alone, as is every number for a count of None.
    """
    numbers = levels.float().double()
    exponents = numbers.abs().log10_().floor_().nan_to_num_(0, 0, 0).int().add_(_LEAST_EXPONENT)
    are_text = is_text(numbers)

    def to(count: int) -> Tensor:
        up, down = (scales.index_select(0, exponents) for scales in _scales(count, levels.device).unbind())
        return torch.where(are_text, numbers, (numbers * up).div_(down).round_().mul_(down).div_(up))

    return {count: numbers if count is None else to(count) for count in digits}


@cache
def _scales(digits: int, device: torch.device) -> Tensor:
    """For each decimal exponent, the powers of ten to multiply and divide by so that the last digit kept is whole."""
    exponents = range(-_LEAST_EXPONENT, 39)
    decimals = [digits - 1 - e if e <= -MOST_DECIMALS else min(digits - 1 - e, MOST_DECIMALS) for e in exponents]
    scales = [[float(10 ** max(0, sign * each)) for each in decimals] for sign in (1, -1)]
    return torch.tensor(scales, dtype=torch.float64, device=device)
