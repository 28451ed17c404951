"""Runs our torch code the same way whatever the user's own settings, and leaves those as they were."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import torch
from threadpoolctl import ThreadpoolController

# On fewer cells, each operation is so short that waking a pool of threads costs more than it saves: ten times more
# on a busy machine.
THREADED_CELLS = 1 << 18


@contextmanager
def own_settings(cells: int) -> Iterator[None]:
    """No autocast, since scores need float32; and one thread for a table of few cells.

    Neither a default device nor a default dtype needs undoing: every tensor that we make is given both.
    """
    with ExitStack() as undo:
        for kind in ("cpu", "cuda"):
            if torch.is_autocast_enabled(kind):
                undo.enter_context(torch.autocast(kind, enabled=False))
        if cells < THREADED_CELLS and torch.get_num_threads() > 1:
            # OpenMP's limit is the calling thread's own. That of `torch.set_num_threads` would also be inherited, for
            # good, by any thread that first used torch in the meantime.
            undo.enter_context(_openmp().limit(limits=1))
        yield


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")
