"""What is settled before any cluster is used."""

import itertools
import json
import os
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

from rintaw_sampler import GeneratorError, InputError, Key, Layered, Paper, WatermarkedSampler, cluster, detect
from rintaw_sampler.cluster import schemas
from rintaw_sampler.cluster.detecting import _even_runs
from rintaw_sampler.cluster.folder import Folder
from rintaw_sampler.cluster.generating import _pool
from rintaw_sampler.cluster.models import Recipe
from rintaw_sampler.files import write_batches
from rintaw_sampler.marking.config import MarkConfig

from . import models


class NeedsCluster(Exception):
    pass


@pytest.fixture(autouse=True)
def no_cluster(monkeypatch):
    def stop(key):
        raise NeedsCluster

    monkeypatch.setattr("rintaw_sampler.cluster.generating.import_ray", lambda: None)
    monkeypatch.setattr("rintaw_sampler.cluster.generating.stages", stop)
    monkeypatch.setattr("rintaw_sampler.cluster.detecting.stages", stop)


def begin(shards=1, **arguments):
    """Leaves the folder as a job does that was interrupted after some shards."""
    with pytest.raises(NeedsCluster):
        cluster.sample(**arguments)
    for index in range(shards):
        write_batches(arguments["folder"] / f"part-{index:05}.parquet", [models.Plain().sample(10)])
    return arguments


@pytest.fixture
def job(key, tmp_path):
    return {"model": models.Plain(), "key": key, "rows": 20, "folder": tmp_path / "rows", "shard_rows": 10}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("key", Key(bytes(32))),
        ("model", models.Plain(1.001)),
        ("rows", 30),
        ("shard_rows", 5),
        ("first_row", 20),
        ("method", Paper()),
        ("method", Layered(candidates=3)),
        ("fast", False),
        ("ignore", "x"),
        ("stratify", "plan"),
        ("method", Layered(distortion=2)),
        ("recipient", "acme"),
        ("seed", 1),
    ],
)
def test_a_resume_with_other_arguments_is_refused(job, name, value):
    before = (begin(**job)["folder"] / "_rintaw.json").read_bytes()
    with pytest.raises(InputError, match=f"differs in: .*{name}"):
        cluster.sample(**job | {name: value})
    assert (job["folder"] / "_rintaw.json").read_bytes() == before


def test_a_resume_may_change_what_the_shards_need_not_share(job):
    begin(**job)
    job["model"].sample(5)
    with pytest.raises(NeedsCluster):
        cluster.sample(**job, workers=7, method=Layered(), batch_size=500)


def test_a_job_that_release_0_1_began_can_be_resumed(job):
    path = begin(**job)["folder"] / "_rintaw.json"
    stored = json.loads(path.read_text()) | {"method": "Layered(candidates=2.0, robustness=1.0)"}
    del stored["stratify"]
    path.write_text(json.dumps(stored))
    with pytest.raises(NeedsCluster):
        cluster.sample(**job)
    with pytest.raises(InputError, match="differs in: method"):
        cluster.sample(**job, method=Layered(robustness=0.5))


def test_a_finished_job_needs_no_cluster(job):
    result = cluster.sample(**begin(2, **job))
    assert (result.written, result.rows, len(result.files)) == (0, 20, 2)
    assert (job["folder"] / "_SUCCESS").exists()
    result.files[0].unlink()
    begin(0, **job)
    assert not (job["folder"] / "_SUCCESS").exists()


def test_jobs_do_not_share_a_seed_even_in_one_folder(job):
    seeds = set()
    for _ in range(2):
        seeds.add(Folder(begin(**job)["folder"]).begun().seed)
        (job["folder"] / "part-00000.parquet").unlink()
    assert len(seeds) == 2


def test_other_files_are_never_mixed_in_or_touched(job):
    job["folder"].mkdir()
    (job["folder"] / "part-00000.parquet").write_text("mine")
    with pytest.raises(InputError, match="already holds other files"):
        cluster.sample(**job)
    assert os.listdir(job["folder"]) == ["part-00000.parquet"]
    (job["folder"] / "part-00000.parquet").unlink()
    (begin(**job)["folder"] / "part-00000 copy.parquet").touch()
    with pytest.raises(InputError, match="not one of the job's shards"):
        cluster.sample(**job)


@pytest.mark.parametrize("content", ["", "[]", '{"format": 99}', '{"format": 1}'])
def test_a_damaged_manifest_is_named(job, content):
    (begin(**job)["folder"] / "_rintaw.json").write_text(content)
    with pytest.raises(InputError, match="damaged, or from another release"):
        cluster.sample(**job)


def test_a_worker_that_does_not_see_the_folder_says_so(job, tmp_path):
    manifest = Folder(begin(**job)["folder"]).begun()
    Folder(job["folder"]).require(manifest)
    with pytest.raises(cluster.ClusterError, match="same path on every node"):
        Folder(tmp_path / "elsewhere").require(manifest)


def counting(n):
    return pd.DataFrame({"Row": np.arange(n), "x": np.random.normal(size=n)})


def open_copies(model, folder, **options):
    recipe = Recipe.of(model, MarkConfig.of(**options))
    for first_row in 0, 0, 1000:  # a shard may be tried twice
        Folder(folder).claim(recipe.opening(recipe.load("cpu"), 7, first_row), first_row)


def test_rows_that_look_like_sequences_can_be_declared_to_stand_alone(key):
    def panel(n):
        return counting(n).assign(store_id=np.arange(n) // 5, Row=np.arange(n) % 5, y=np.random.normal(size=n))

    def shard(**options):
        recipe = Recipe.of(panel, MarkConfig.of(**options))
        return recipe.sampler(recipe.load("cpu"), key, seed=0).sample(300)

    with pytest.raises(GeneratorError, match="entity=False"):
        shard()
    assert len(shard(entity=False)) == 300


def test_sequences_are_refused_before_a_job_begins(key, tmp_path):
    with pytest.raises(InputError, match="single rows"):
        cluster.sample(counting, key, 1000, tmp_path / "job", entity="Row")
    with pytest.raises(InputError, match="single rows"):
        open_copies(lambda n: np.random.normal(size=(n, 6, 3)), tmp_path / "job")
    assert not (tmp_path / "job").exists()


@pytest.mark.parametrize("model", [models.with_hidden_generator(), counting])
def test_copies_that_repeat_each_other_are_refused(model, tmp_path):
    with pytest.raises(GeneratorError, match="shards would repeat each other"):
        open_copies(model, tmp_path)


@pytest.mark.parametrize(
    ("model", "ignore"),
    [(models.Plain(), ()), (models.unseedable(1), ()), (counting, ("row",)), (lambda n: np.random.rand(n, 4), ())],
)
def test_copies_that_differ_are_accepted(model, ignore, tmp_path):
    open_copies(model, tmp_path, ignore=ignore)
    assert len(os.listdir(tmp_path / ".openings")) >= 4


def test_a_model_that_cannot_be_seeded_is_known_again_in_another_process():
    def identities(scale):
        recipe = Recipe.of(models.unseedable(scale), MarkConfig())
        return recipe.identities(recipe.load("cpu"))

    program = "from tests.cluster.test_driver import *; recipe = Recipe.of(models.unseedable(1), MarkConfig());"
    program += "print(*recipe.identities(recipe.load('cpu')), 'ray' in sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=Path(__file__).parents[2], text=True)
    assert printed.split() == [*identities(1), "False"]
    assert identities(1) != identities(2)


@pytest.mark.sdv
@pytest.mark.parametrize("kind", ["GaussianCopula", "CTGAN"])
def test_an_sdv_model_is_known_again_from_its_file_and_its_keys_are_counted(job, kind, tmp_path):
    from tests.adapters import synthesizers

    model = synthesizers.fresh(kind)
    model.save(tmp_path / "model.pkl")
    model.sample(10)
    with pytest.raises(GeneratorError, match="room for 10,000 keys"):
        cluster.sample(**job | {"model": model, "rows": 10**9, "shard_rows": None})
    begin(**job | {"model": model})
    with pytest.raises(NeedsCluster):
        cluster.sample(**job | {"model": tmp_path / "model.pkl"})


def test_a_billion_rows_are_a_thousand_shards(job):
    shards = Folder(begin(**job | {"rows": 10**9, "shard_rows": None})["folder"]).begun().shards()
    assert list(shards.values()) == [range(start, start + 10**6) for start in range(0, 10**9, 10**6)]
    assert list(shards) == sorted(shards)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rows": 0}, "at least 1"),
        ({"rows": 1e9}, "whole number"),
        ({"rows": 10**9}, "Raise shard_rows"),
        ({"workers": 0}, "workers"),
        ({"gpus_per_worker": 2}, "from 0 to 1"),
        ({"key": "secret"}, "Expected a Key"),
        ({"folder": "s3://bucket/rows"}, "not a URL"),
        ({"folder": ""}, "path of a folder"),
        ({"folder": __file__}, "Cannot write"),
        ({"model": "absent.pkl"}, "no file or folder"),
        ({"model": WatermarkedSampler(models.Plain(), Key(bytes(32)))}, "the model itself"),
        ({"model": (row for row in ())}, "cannot be sent to workers"),
    ],
)
def test_bad_arguments(job, change, message):
    with pytest.raises(InputError, match=message):
        cluster.sample(**job | change)


def test_detection_checks_its_arguments_first(key, tmp_path):
    with pytest.raises(InputError, match="holds no Parquet"):
        cluster.detect(tmp_path, key)
    with pytest.raises(InputError, match="path of a folder"):
        cluster.detect(models.Plain().sample(5), key)
    with pytest.raises(InputError, match="recipients is empty"):
        cluster.trace(tmp_path, key, [])


def test_a_missing_ray_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray.data", None)
    with pytest.raises(cluster.ClusterError, match=r"rintaw-sampler\[ray\]"), cluster.local():
        pass


class Resources:
    def __init__(self, cpus, gpus, grows=False):
        self.count, self.may_grow = {"CPU": cpus, "GPU": gpus}.get, lambda: grows


def test_the_size_of_the_pool():
    assert _pool(Resources(16, 0), None, None) == (16, 0)
    assert _pool(Resources(16, 4), None, None) == _pool(Resources(16, 4), 9, None) == (4, 1)
    assert _pool(Resources(16, 4), None, 0.5) == (8, 0.5)
    assert _pool(Resources(16, 4), None, 0) == (16, 0)
    assert _pool(Resources(0, 0, grows=True), 8, 1) == (8, 1)
    with pytest.raises(cluster.ClusterError, match="no GPU"):
        _pool(Resources(16, 0), None, 1)


def test_runs_hold_each_file_once_in_order_and_are_even():
    source = np.random.default_rng(0)
    for _ in range(200):
        sizes, count = source.integers(0, 1000, source.integers(1, 60)), int(source.integers(1, 12))
        runs = _even_runs(range(len(sizes)), sizes, count)
        assert list(itertools.chain(*runs)) == list(range(len(sizes)))
        assert len(runs) <= count
        assert max(sizes[run].sum() for run in runs) <= (sizes + 1).sum() / count + sizes.max() + 1


@pytest.mark.parametrize(
    ("first", "second", "kind", "cells"),
    [
        ([1, 2], [2.5, None], pa.float64(), [1, 2, 2.5, None]),
        ([1, 2**60 + 1], [2.5, None], pa.string(), ["1", str(2**60 + 1), "2.5", None]),
        ([np.nan, np.nan], [True, False], pa.bool_(), [None, None, True, False]),
        ([1, 2], ["a", None], pa.string(), ["1", "2", "a", None]),
        ([None, None], pd.Categorical(["a", "b"]), pa.dictionary(pa.int32(), pa.string()), [None, None, "a", "b"]),
    ],
)
def test_one_schema_loses_no_value(key, tmp_path, first, second, kind, cells):
    files = [tmp_path / "0.parquet", tmp_path / "1.parquet"]
    write_batches(files[0], [pd.DataFrame({"a": first, "b": 1})])
    write_batches(files[1], [pd.DataFrame({"b": 1, "a": second})])
    ends = (schemas.extremes(key, [file]) for file in files)
    common = schemas.common_schema(ends, list(map(schemas.schema_of, files)))
    for file in files:
        schemas.recast(common, key, [file])
    column = pa.concat_tables(map(pq.read_table, files))["a"]
    assert (column.type, column.to_pylist()) == (kind, cells)


@pytest.mark.cuda
def test_a_worker_with_a_gpu_draws_other_rows_there_for_each_shard(key, tmp_path, monkeypatch):
    here = SimpleNamespace(count=lambda _: 1, may_grow=lambda: False, of=list, results=iter)
    here.on_workers = lambda shards, write, *_: (write(key, [shard]) for shard in shards)
    monkeypatch.setattr("rintaw_sampler.cluster.generating.stages", lambda _: nullcontext(here))
    cluster.sample(lambda n: torch.randn(n, 5, device="cuda"), key, 2000, tmp_path, shard_rows=1000)
    assert len(pd.read_parquet(tmp_path).drop_duplicates()) == 2000
    assert detect(tmp_path, key, device="cpu").detected
