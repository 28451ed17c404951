"""The candidates that score best against each suspect row, by brute force on look-up tables."""

import math

import numpy as np
import torch

# This many suspect rows are scored together, so that their look-up tables stay in a core's cache.
BLOCK_ROWS = 64
# About this many candidates are scored together, so that their scores stay in the cache too.
BLOCK_CANDIDATES = 4096


def nearest(tables: list[np.ndarray], codes: np.ndarray, columns: list[int], count: int) -> np.ndarray:
    """The `count` candidates with the highest total score for each suspect row, in no order: [rows, count].

    Selecting among all the scores would take longer than working them out. So the candidates are cut into runs, and
    only each run's maximum is kept. The best candidates lie in the runs with the best maxima, which are scored again.

    Args:
        tables: for each of the columns, each row's score for each bin: [rows, bins].
        codes: the bin of each candidate's cells: [candidates, all columns] uint8.
        columns: the place in `codes` of each table's column.
        count: how many candidates to find for each row.
    """
    offsets = torch.from_numpy(np.cumsum([0, *(table.shape[1] for table in tables[:-1])], dtype=np.int32))
    joined = torch.from_numpy(np.concatenate(tables, 1))
    total = len(codes)
    run_length = math.isqrt(total // (count * len(columns))) + 1  # This makes both stages cost about the same.
    runs = math.ceil(total / run_length)
    runs_per_block = math.ceil(BLOCK_CANDIDATES / run_length)
    padded = np.zeros((runs * run_length, len(columns)), np.uint8)
    np.take(codes, columns, axis=1, out=padded[:total], mode="clip")  # In this mode NumPy needs no second copy.
    bags = torch.from_numpy(padded)
    bag_blocks = torch.split(bags, runs_per_block * run_length)

    found = []
    for block in torch.split(joined, BLOCK_ROWS):
        table = block.T.contiguous()
        maxima = block.new_empty((runs, len(block)))
        for some, out in zip(bag_blocks, torch.split(maxima, runs_per_block), strict=True):
            scores = torch.nn.functional.embedding_bag(some.int().add_(offsets), table, mode="sum")
            torch.amax(scores.view(-1, run_length, len(block)), 1, out=out)
        # One more run makes up for the last, whose maximum may be that of its padding.
        best_runs = maxima.T.topk(min(count + 1, runs), sorted=False).indices
        members = (best_runs[:, :, None] * run_length + torch.arange(run_length, device=block.device)).flatten(1)
        scores = block.gather(1, (bags[members] + offsets).flatten(1).long()).view(*members.shape, -1).sum(2)
        best = scores.masked_fill_(members >= total, -torch.inf).topk(min(count, total), sorted=False).indices
        found.append(members.gather(1, best))
    return torch.cat(found).numpy()
