"""The name that the shards of one job share, and so their polarity, without a word between them."""

from contextlib import suppress

from blake3 import blake3

from ..adapter import Adapter
from ..marking.config import MarkConfig
from ..marking.run import Job
from .candidates import draw_batch
from .randomness import PrivateRandom

PROBE_ROWS = 16


def named_job(adapter: Adapter, config: MarkConfig, seed: int, rows: range) -> Job:
    """Every shard gets the same name from the same seed. A script that keeps its seed gets another for a new model."""
    first, second = (_probe(adapter, config, seed, rows.start) for _ in range(2))
    witness = first if first == second else ""  # A model that cannot be seeded would give each shard other rows.
    return Job(blake3(repr((seed, rows, witness)).encode()).digest(), len(rows))


def _probe(adapter: Adapter, config: MarkConfig, seed: int, first_row: int) -> str:
    """A few of the model's rows as text. It is empty for a model that cannot be sampled without arguments."""
    random = PrivateRandom.from_seed(seed, first_row)
    with random.installed():
        adapter.start_at(first_row)
    with suppress(TypeError):
        return "".join(frame.to_csv() for frame in draw_batch(adapter, PROBE_ROWS, random, config).frames.values())
    return ""
