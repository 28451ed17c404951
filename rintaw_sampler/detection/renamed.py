"""Finds which of a reference's columns a renamed column was, from the values alone."""

from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from ..format.cells import Cells, Column
from ..format.ranks import ranked, ranks_among

PROBES = 64  # quantiles at which two columns are compared
SURVEY_ROWS = 4096
UNLIKE = 0.2  # a mean gap in rank past which two columns are not the same one
POSITION = 0.04  # the cost of a move, which settles it among columns that look alike
ROUNDS = 3


def renamed(rows: Cells, reference: Cells) -> Cells:
    """The rows, with the columns that the reference does not know by name given the tags of their likest."""
    ours, theirs = {c.tag for c in rows.columns}, {c.tag for c in reference.columns}
    if ours <= theirs or theirs <= ours:
        return rows
    known = sorted(ours & theirs)
    left = [c for c in rows.columns if c.tag in theirs] + [c for c in rows.columns if c.tag not in theirs]
    right = [c for c in reference.columns if c.tag in ours] + [c for c in reference.columns if c.tag not in ours]
    fixed, free = np.arange(len(known)), slice(len(known), None)

    unlike = _gaps(left[free], rows, right[free], reference)
    moved = np.not_equal.outer([c.place for c in left[free]], [c.place for c in right[free]])
    cost = base = unlike + POSITION * moved
    near, far = _correlations(left, rows), _correlations(right, reference)
    for _ in range(ROUNDS):
        # Columns of one distribution differ in what they go with, among the columns matched so far.
        i, j = (np.concatenate([fixed, side + len(known)]) for side in linear_sum_assignment(cost))
        cost = base + torch.cdist(near[free][:, i], far[free][:, j], p=1).cpu().numpy() / len(i) / 2
    for i, j in zip(*linear_sum_assignment(cost), strict=True):
        if unlike[i, j] < UNLIKE:
            left[len(known) + i] = replace(left[len(known) + i], tag=right[len(known) + j].tag)
    return rows if {c.tag for c in left} == ours else rows.with_columns(left)


def _gaps(left: list[Column], rows: Cells, right: list[Column], reference: Cells) -> np.ndarray:
    """The mean gap between the rank of a column's values in it and in another: [left, right]."""
    quantiles = (torch.arange(PROBES, device=rows.device) + 0.5) / PROBES
    values, own = torch.zeros((2, len(left), PROBES), dtype=torch.float64, device=rows.device)
    for i, column in enumerate(left):
        if len(column.levels):
            ranks = ranked(column, rows)
            levels = torch.searchsorted(ranks.width[:-1].cumsum(0), quantiles).clamp(max=len(column.levels) - 1)
            values[i], own[i] = column.levels[levels], ranks.middle[levels]
    ranks_there = (ranks_among(values.flatten(), column, reference.counts).middle[:-1] for column in right)
    return torch.stack([(there.view_as(own) - own).abs().mean(1) for there in ranks_there], 1).cpu().numpy()


def _correlations(columns: list[Column], cells: Cells) -> Tensor:
    ranks = torch.stack([ranked(column, cells).middle[column.codes[:SURVEY_ROWS]] for column in columns])
    unit = torch.nn.functional.normalize(ranks - ranks.mean(1, keepdim=True))
    return unit @ unit.T
