"""The candidates that score best against each suspect row, by brute force on look-up tables."""

import math

import numpy as np
import torch

BLOCK_ROWS = 64  # suspect rows whose tables fit in a core's cache together
SPREAD_ROWS = 16  # suspect rows whose scores for every candidate are held at once
CHUNK = 4096  # candidates scored at once
RUNS = {4_000_000: 16, math.inf: 128}  # by their number: those of which at first only the best is kept


def nearest(
    tables: list[np.ndarray], codes: np.ndarray, columns: list[int], count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The best candidates for each row, in no order: [rows, count]. Also about how much likelier all the others
    together are than the least of those: [rows].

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

    found, tails = [], []
    for block in torch.split(whole, BLOCK_ROWS):
        table, best = block.T.contiguous(), block.new_empty((runs, len(block)))
        for chunk, out in zip(torch.split(bags, CHUNK), torch.split(best, CHUNK // run), strict=True):
            scores = torch.nn.functional.embedding_bag(chunk.int().add_(offsets), table, mode="sum")
            torch.amax(scores.view(-1, run, len(block)), 1, out=out)
        # The best candidates lie in the runs with the best leaders. One more makes up for the padding in the last.
        leaders = best.T.topk(min(count + 1, runs), sorted=False).indices
        members = (leaders[:, :, None] * run + torch.arange(run, device=leaders.device)).flatten(1)
        scores = block.gather(1, (bags[members] + offsets).flatten(1).long()).view(*members.shape, -1).sum(2)
        top = scores.masked_fill_(members >= total, -torch.inf).topk(min(count, total), sorted=False)
        found.append(members.gather(1, top.indices))
        # Each of the other runs is counted by its leader alone.
        others = scores.scatter_(1, top.indices, -torch.inf), best.scatter_(0, leaders.T, -torch.inf).T
        least = top.values.amin(1, keepdim=True)
        tails.append(torch.add(*[each.sub_(least).clamp_(-30, 0).exp_().sum(1) for each in others]))
    return torch.cat(found).numpy(), torch.cat(tails).numpy()


def spread(
    tables: list[np.ndarray], codes: np.ndarray, columns: list[int], masses: np.ndarray, copies: np.ndarray
) -> np.ndarray:
    """What each candidate gets, if each row's mass is shared out in proportion to copies × exp(score)."""
    offsets = np.cumsum([0, *(table.shape[1] for table in tables[:-1])], dtype=np.int32)
    bags, priors = torch.from_numpy(codes[:, columns] + offsets), torch.from_numpy(copies).float()
    whole = torch.from_numpy(np.concatenate([table - table.max(1, keepdims=True) for table in tables], 1))
    totals, likelihoods = priors.new_zeros(len(codes)), priors.new_empty((len(codes), SPREAD_ROWS))
    for block, mass in zip(
        torch.split(whole, SPREAD_ROWS), torch.split(torch.from_numpy(masses).float(), SPREAD_ROWS), strict=True
    ):
        table, its = block.T.contiguous(), likelihoods[:, : len(block)]
        for chunk, out in zip(torch.split(bags, CHUNK), torch.split(its, CHUNK), strict=True):
            torch.exp(torch.nn.functional.embedding_bag(chunk, table, mode="sum").clamp_(min=-60), out=out)
        totals += its @ (mass / (priors @ its))
    return (totals * priors).numpy()
