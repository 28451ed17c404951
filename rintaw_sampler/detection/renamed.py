"""Finds which of a reference's columns a renamed column was, from the values alone."""

from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from ..format.cells import Cells
from ..format.keyed import KeyedCells
from ..format.ranks import Distributions, level_grid, ranks_of

PROBES = 64  # quantiles at which two columns are compared
SURVEY_ROWS = 4096
UNLIKE = 0.2  # a mean gap in rank past which two columns are not the same one
POSITION = 0.04  # the cost of a move, which settles it among columns that look alike
ROUNDS = 3


def renamed(rows: KeyedCells, reference: Cells) -> KeyedCells:
    """The rows, with the columns that the reference does not know by name given the labels of their likest."""
    ours, theirs = set(rows.labels), set(reference.labels)
    if ours <= theirs or theirs <= ours:
        return rows
    known = sorted(ours & theirs)
    left, right = (_known_first(cells, known) for cells in (rows, reference))
    fixed, free = np.arange(len(known)), slice(len(known), None)

    unlike = _gaps(rows, left[free], reference, right[free])
    places = [[cells.columns[i].place for i in side[free]] for cells, side in ((rows, left), (reference, right))]
    cost = base = unlike + POSITION * np.not_equal.outer(*places)
    near, far = _correlations(rows, left), _correlations(reference, right)
    for _ in range(ROUNDS):
        # Columns of one distribution differ in what they go with, among the columns matched so far.
        i, j = (np.concatenate([fixed, side + len(known)]) for side in linear_sum_assignment(cost))
        cost = base + torch.cdist(near[free][:, i], far[free][:, j], p=1).cpu().numpy() / len(i) / 2
    columns = list(rows.columns)
    for i, j in zip(*linear_sum_assignment(cost), strict=True):
        if unlike[i, j] < UNLIKE:
            columns[left[free][i]] = replace(columns[left[free][i]], label=reference.labels[right[free][j]])
    if tuple(columns) == rows.columns:
        return rows
    return replace(rows, columns=tuple(columns)).in_label_order()


def _known_first(cells: Cells, known: list[str]) -> list[int]:
    places = {label: place for place, label in enumerate(cells.labels)}
    return [places.pop(label) for label in known] + list(places.values())


def _gaps(rows: Cells, left: list[int], reference: Cells, right: list[int]) -> np.ndarray:
    """The mean gap between the rank of a column's values in it and in another: [left, right]."""
    ranks, codes = ranks_of(rows), level_grid(rows)[left]
    quantiles = (torch.arange(PROBES, dtype=torch.float64, device=rows.device) + 0.5) / PROBES
    at = torch.searchsorted(ranks.width[codes].cumsum(1), quantiles.repeat(len(left), 1))
    probed = codes.gather(1, at.clamp_(max=codes.shape[1] - 1))
    values, own, theirs = rows.levels[probed].view(1, -1), ranks.middle[probed], Distributions(reference)
    there = (theirs.intervals(codes.new_tensor([place]), values)[0].view_as(own) for place in right)
    return torch.stack([(middle - own).abs().mean(1) for middle in there], 1).cpu().numpy()


def _correlations(cells: Cells, places: list[int]) -> Tensor:
    ranks = ranks_of(cells).middle[cells.codes[places, :SURVEY_ROWS]]
    unit = torch.nn.functional.normalize(ranks - ranks.mean(1, keepdim=True))
    return unit @ unit.T
