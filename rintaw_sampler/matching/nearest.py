"""The candidates that score best against each suspect row, by brute force on look-up tables."""

import math

import numpy as np
import torch

BLOCK_ROWS = 64  # suspect rows whose tables fit in a core's cache together
CHUNK = 4096  # candidates scored at once
RUNS = {4_000_000: 16, math.inf: 128}  # by their number: those of which at first only the best is kept


def nearest(tables: list[np.ndarray], codes: np.ndarray, columns: list[int], count: int) -> np.ndarray:
    """The best candidates for each row, in no order: [rows, count].

    Args:
        tables: for each of the columns, each row's score for each bin: [rows, bins].
        codes: the bin of each candidate's cells: [candidates, all columns].
    """
    offsets = torch.from_numpy(np.cumsum([0, *(table.shape[1] for table in tables[:-1])], dtype=np.int32))
    whole, total = torch.from_numpy(np.concatenate(tables, 1)), len(codes)
    run = next(run for most, run in RUNS.items() if total <= most)
    runs = -(-total // run)
    padded = np.zeros((runs * run, len(columns)), np.uint8 if codes.itemsize == 1 else np.int16)
    for start in range(0, total, 1 << 20):
        padded[start : min(total, start + (1 << 20))] = codes[start : start + (1 << 20), columns]
    bags = torch.from_numpy(padded)

    found = []
    for block in torch.split(whole, BLOCK_ROWS):
        table, best = block.T.contiguous(), block.new_empty((runs, len(block)))
        for chunk, out in zip(torch.split(bags, CHUNK), torch.split(best, CHUNK // run), strict=True):
            scores = torch.nn.functional.embedding_bag(chunk.int().add_(offsets), table, mode="sum")
            torch.amax(scores.view(-1, run, len(block)), 1, out=out)
        # The best candidates lie in the runs with the best leaders. One more makes up for the padding in the last.
        leaders = best.T.topk(min(count + 1, runs), sorted=False).indices
        members = (leaders[:, :, None] * run + torch.arange(run, device=leaders.device)).flatten(1)
        scores = block.gather(1, (bags[members] + offsets).flatten(1).long()).view(*members.shape, -1).sum(2)
        places = scores.masked_fill_(members >= total, -torch.inf).topk(min(count, total), sorted=False).indices
        found.append(members.gather(1, places))
    return torch.cat(found).numpy()
