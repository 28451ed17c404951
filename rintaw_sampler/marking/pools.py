"""How many candidates one pool may hold on each device, and halving a pool that holds too many."""

import numpy as np
import torch

POOL_ROWS = {"cpu": 1 << 17, "cuda": 1 << 21}
CPU_CELLS = 1 << 20  # larger pools leave the processor's cache
# The most memory that a pool takes on a GPU, in bytes for each cell and for each row.
CELL_BYTES = 200
ROW_BYTES = 1400
MEMORY_SHARE = 0.25  # of a GPU's free memory, for one pool
SMALLEST_POOL_LIMIT = 4096


def pool_limit(columns: int, device: torch.device) -> int:
    if device.type == "cpu":
        rows = CPU_CELLS // max(1, columns)
    else:
        rows = int(MEMORY_SHARE * torch.cuda.mem_get_info(device)[0]) // (CELL_BYTES * columns + ROW_BYTES)
    return max(SMALLEST_POOL_LIMIT, min(POOL_ROWS[device.type], rows))


def halves(strata: np.ndarray, places: np.ndarray, random: np.random.Generator) -> list[tuple[np.ndarray, np.ndarray]]:
    """Deals a pool into two, each as its rows and its places. Every place goes with its own share of its rivals."""
    first = (places + random.integers(2, size=len(places))) // 2
    sizes = np.bincount(strata, minlength=len(places))
    shuffled = random.permutation(len(strata))
    order = shuffled[np.argsort(strata[shuffled], kind="stable")]
    position = np.arange(len(order)) - (sizes.cumsum() - sizes)[strata[order]]
    in_first = position < (sizes * first // places.clip(min=1))[strata[order]]
    return [(np.sort(order[in_first]), first), (np.sort(order[~in_first]), places - first)]
