"""Guesses at which columns carry no mark. None looks at a coin, so a wrong guess costs power and never validity."""

import math
import re

import torch
from torch import Tensor

from .carriers import SURVEY_ROWS, RankLayer
from .cells import Cells, Column

UNIQUE_TEXT = 0.7  # text with this many distinct values for each row names its rows
_NAMED_AS_ID = re.compile(r"(?i:(^|[^a-z])(id|index|key))$|[a-z](Id|ID)$")
CHANCE = 4.3  # standard errors within which a correlation between waves may be chance
SLIGHT = 0.04  # a correlation too slight to count, however many rows there are
JITTER = 0.1  # the noise that is allowed for, in standard deviations of each column


def without_identifiers(rows: Cells) -> Cells:
    """The distinct rows less the columns that look like ids or names, which people drop and renumber."""
    kept = [column for column in rows.columns if not _is_identifier(column)]
    return rows.with_columns(kept) if 0 < len(kept) < len(rows.columns) else rows


def _is_identifier(column: Column) -> bool:
    tally = column.tally()
    levels, present = column.levels[tally > 0], float(tally.sum())
    if len(levels) < max(2, UNIQUE_TEXT * present):
        return False
    if column.is_text[tally > 0].float().mean() > 0.5:
        return True
    dense = float(levels[-1] - levels[0]) < 2 * present
    whole = len(levels) == present and bool((levels == levels.round()).all())
    return whole and (dense or _NAMED_AS_ID.search(str(column.name)) is not None)


def unrelated(layer: RankLayer) -> frozenset[int]:
    """The tags of columns that depend on no other, as added, refilled and regenerated ones do."""
    scale = layer.energy[:, :2].clamp(min=1e-9).sqrt()
    correlation = (layer.gram[:, :2, :, :2] / scale[:, :, None, None] / scale).abs().amax((1, 3)).fill_diagonal_(0)
    limit = max(SLIGHT, CHANCE / math.sqrt(min(SURVEY_ROWS, layer.waves.shape[2])))
    alone = (correlation.amax(1) < limit).tolist()
    return frozenset(column.tag for column, flag in zip(layer.columns, alone, strict=True) if flag)


def trust_under_noise(layer: RankLayer) -> tuple[Tensor, Tensor]:
    """How much of each wave would be left by two kinds of added noise: each [columns, frequencies].

    The first has one size in all columns, and is as large as the narrowest of them allows. The second is in
    proportion to each column's standard deviation. A column with ties or text has had neither.
    """
    measured = []
    for column, ranks in zip(layer.columns, layer.ranks, strict=True):
        mass = ranks.width[:-1]
        if len(mass) < 2 or mass.max() > 0.05 or column.is_text.any():
            measured.append(mass.new_tensor([math.inf, 0.0]))
            continue
        values = column.levels.nan_to_num(posinf=0.0, neginf=0.0)
        places = torch.searchsorted(ranks.middle[:-1], mass.new_tensor([0.1587, 0.8413])).clamp(max=len(mass) - 1)
        low, high = values[places]
        measured.append(torch.stack([(high - low) / 2, (mass @ (values - mass @ values).square()).sqrt()]))
    spread, deviation = torch.stack(measured).T
    f = torch.arange(1, layer.waves.shape[1] + 1, device=spread.device)

    def left(noise: Tensor) -> Tensor:
        ruined = (noise / spread).nan_to_num(0.0).square().clamp(max=1)
        return ((1 - ruined[:, None]) ** (f * (f + 1) / 4)).float()

    return left(FLOOR * spread.min()), left(JITTER * deviation)


FLOOR = 1.05
