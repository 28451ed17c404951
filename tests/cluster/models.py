"""Models that show what happens on the workers."""

import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd

from rintaw_sampler import Adapter
from rintaw_sampler.cluster.models import PROBE_ROWS

cloudpickle.register_pickle_by_value(sys.modules[__name__])  # workers cannot import the tests


class Plain:
    def __init__(self, scale=1.0):
        self.scale = scale
        self.random = np.random.default_rng(0)

    def sample(self, n):
        if n > PROBE_ROWS:
            self.before_shard_rows()
        rows = pd.DataFrame(self.random.normal(0, self.scale, (n, 3)), columns=list("xyz"))
        return rows.assign(count=self.random.integers(0, 50, n), plan=self.random.choice(["free", "team"], n))

    def before_shard_rows(self):
        pass


def first_to(sign):
    """True for one caller among all processes."""
    with suppress(FileExistsError):
        sign.touch(exist_ok=False)
        return True
    return False


def shards_in(folder):
    return sorted(Path(folder).glob("part-*.parquet"))


class Killed(Plain):
    """Once, its worker dies in the middle of a shard. Each loaded copy notes its process and GPU."""

    def __init__(self, signs):
        super().__init__()
        self.signs, self.draws = signs, [0]

    def before_shard_rows(self):
        (self.signs / f"copy {os.getpid()} {id(self.draws)} {os.environ.get('CUDA_VISIBLE_DEVICES')}").touch()
        self.draws[0] += 1
        if self.draws[0] == 4 and first_to(self.signs / "killed"):
            os.kill(os.getpid(), signal.SIGKILL)
        # No worker gets on until both have a shard.
        while len({sign.name.split()[3] for sign in self.signs.glob("copy *")}) < 2:
            threading.Event().wait(0.05)


class Stalled(Plain):
    """Hangs, and says so, when the folder has two shards and the signs have a file called "stall"."""

    def __init__(self, signs, folder):
        super().__init__()
        self.signs, self.folder = signs, folder

    def before_shard_rows(self):
        if (self.signs / "stall").exists() and len(shards_in(self.folder)) >= 2:
            (self.signs / "stalled").touch()
            threading.Event().wait()


class Watching(Plain):
    """Notes which GPUs its worker can see."""

    def __init__(self, signs):
        super().__init__()
        self.signs = signs

    def before_shard_rows(self):
        (self.signs / "visible GPUs").write_text(repr(os.environ.get("CUDA_VISIBLE_DEVICES")))


class Failing(Plain):
    def before_shard_rows(self):
        raise ValueError("the licence has expired")


class Crashing(Plain):
    def before_shard_rows(self):
        os.kill(os.getpid(), signal.SIGKILL)


class Shifting(Adapter):
    """Its types depend on the shard."""

    def start_at(self, first_row):
        self.first_row = first_row

    def finish(self, rows):
        if self.first_row == 0:
            return rows.assign(note=None)
        if self.first_row == 2000:
            rows["count"] = rows["count"].astype(float)
        return rows.assign(note="checked")

    def added_columns(self):
        return ["note"]


def with_hidden_generator():
    random = np.random.default_rng()
    return lambda n: pd.DataFrame({"x": random.normal(size=n), "y": np.random.normal(size=n)})


def unseedable(scale):
    class Unseedable:
        def __init__(self):
            self.scale, self.names = scale, {"x", "y", "z"}

        def sample(self, n):
            return pd.DataFrame(np.random.default_rng().normal(0, self.scale, (n, 3)), columns=sorted(self.names))

    return Unseedable()
