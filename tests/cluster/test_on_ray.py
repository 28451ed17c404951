"""Jobs on a real cluster of two workers."""

import ipaddress
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import cloudpickle
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

from rintaw_sampler import InputError, Key, WatermarkedSampler, cluster, detect, locate, released_rows, trace
from rintaw_sampler.cluster.generating import _private_seed
from rintaw_sampler.cluster.stages import stages
from rintaw_sampler.tables.sample import MOST_ROWS

from . import models

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("ray_folder")]

ROWS, SHARD_ROWS = 11_000, 2000
JOB = {"shard_rows": SHARD_ROWS, "batch_size": 2000, "seed": 5, "recipient": "acme"}


@pytest.fixture(scope="module")
def expected(key):
    """The job's shards, made in this process."""
    sampler = WatermarkedSampler(
        models.Plain(), key, device="cpu", batch_size=2000, recipient="acme", seed=_private_seed(key, 5)
    )

    def shard(start):
        sampler.start_shard(start, job=range(ROWS))
        return pd.concat(sampler.iter_batches(min(SHARD_ROWS, ROWS - start)))

    return pd.concat(map(shard, range(0, ROWS, SHARD_ROWS)), ignore_index=True)


@pytest.fixture(scope="module")
def job(ray_folder, key, tmp_path_factory):
    """A job in which a worker was killed."""
    signs = tmp_path_factory.mktemp("signs")
    result = cluster.sample(models.Killed(signs), key, ROWS, signs / "rows", **JOB)
    return SimpleNamespace(result=result, folder=result.folder, signs=signs)


def same_rows(found, expected):
    """On a GPU the tournament has other random numbers."""
    assert len(found) == len(expected)
    assert not found.duplicated().any()
    if not torch.cuda.is_available():
        pd.testing.assert_frame_equal(found, expected)


def test_a_killed_worker_loses_and_doubles_nothing(job, expected):
    assert (job.signs / "killed").exists()
    assert (job.result.rows, job.result.written) == (ROWS, 6)
    same_rows(pd.read_parquet(job.folder), expected)
    assert sorted(os.listdir(job.folder)) == ["_SUCCESS", "_rintaw.json", *(file.name for file in job.result.files)]


def test_each_worker_has_one_model_and_its_own_gpu(job):
    _, processes, _, gpus = zip(*(sign.name.split() for sign in job.signs.glob("copy *")), strict=True)
    assert len(processes) == len(set(processes)) == 3  # two, and the one that replaced the killed
    assert len(set(gpus)) == 2
    assert not any("," in gpu for gpu in gpus)


def test_an_interrupted_job_resumes(key, expected, tmp_path):
    import ray

    folder = tmp_path / "rows"
    model = models.Stalled(tmp_path, folder)
    (tmp_path / "stall").touch()
    program = "import pickle, sys; from rintaw_sampler import cluster; a, o = pickle.load(sys.stdin.buffer);"
    program += "cluster.sample(*a, **o)"
    environment = os.environ | {"RAY_ADDRESS": ray.get_runtime_context().gcs_address}
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, env=environment) as driver:
        try:
            cloudpickle.dump(((model, key, ROWS, folder), JOB), driver.stdin)
            driver.stdin.close()
            while not (tmp_path / "stalled").exists():
                assert driver.poll() is None
                time.sleep(0.05)
        finally:
            driver.kill()
    while ray.available_resources().get("GPU", 0) < 2:  # until the workers have followed their driver
        time.sleep(0.05)
    done = {file: file.stat().st_ino for file in models.shards_in(folder)}
    assert list(folder.glob(".rintaw-*.part"))
    assert not (folder / "_SUCCESS").exists()
    assert len(pd.read_parquet(folder)) == detect(folder, key).rows == SHARD_ROWS * len(done)

    (tmp_path / "stall").unlink()
    result = cluster.sample(model, key, ROWS, folder, **JOB | {"seed": None})
    assert 0 < result.written == 6 - len(done) <= 4
    assert {file: file.stat().st_ino for file in done} == done
    assert not list(folder.glob(".*"))
    same_rows(pd.read_parquet(folder), expected)


def test_detection_equals_that_of_one_process(job, key):
    found = cluster.detect(job.folder, key)
    assert found.detected
    assert found == detect(job.folder, key, device="cpu")
    other = Key(bytes(32))
    missed = cluster.detect(job.folder, other, reference=models.Plain().sample(2000), workers=6)
    assert not missed.detected
    assert missed == detect(job.folder, other, reference=models.Plain().sample(2000), device="cpu")


def test_tracing_equals_that_of_one_process(job, key):
    matches = cluster.trace(job.folder, key, ["initech", "acme"])
    assert [match.recipient for match in matches] == ["acme"]
    assert matches == trace(job.folder, key, ["initech", "acme"], device="cpu")


def test_detection_is_equal_on_partitions_with_repeats_and_more_rows_than_are_tested(key, tmp_path):
    source = np.random.default_rng(1)
    count = MOST_ROWS * 3 // 2
    table = pd.DataFrame({"x": source.normal(size=count).round(4), "y": source.integers(0, 100, count)})
    table["x"] *= 1 + source.integers(0, 2, count) * 1e-12  # rows that differ, but hash alike
    table["region"] = source.choice(["north", "south", "east", "west", "none"], count)
    table.to_parquet(tmp_path, partition_cols=["region"])
    table.iloc[:0, :2].to_parquet(tmp_path / "region=west" / "empty.parquet")
    assert len(table.round(4).drop_duplicates()) > 1.25 * MOST_ROWS
    found = cluster.detect(tmp_path, key, workers=5)
    assert (found.rows, found.columns) == (count, 3)
    assert found == detect(tmp_path, key, device="cpu")


def test_a_bad_data_set_is_named(key, tmp_path):
    rows = models.Plain().sample(100)
    rows.iloc[:0].to_parquet(tmp_path / "a.parquet")
    with pytest.raises(InputError, match="no rows"):
        cluster.detect(tmp_path, key)
    rows.to_parquet(tmp_path / "b.parquet")
    assert cluster.detect(tmp_path, key).rows == 100
    rows.drop(columns="x").to_parquet(tmp_path / "c.parquet")  # parts may differ in their columns
    assert cluster.detect(tmp_path, key) == detect(tmp_path, key)
    (tmp_path / "c.parquet").write_bytes((tmp_path / "b.parquet").read_bytes()[:-20])
    result = cluster.detect(tmp_path, key)
    assert result == detect(tmp_path, key)
    assert (result.rows, [Path(name).name for name in result.skipped]) == (100, ["c.parquet"])


def test_shards_end_with_one_schema(key, tmp_path):
    import ray

    result = cluster.sample(models.Shifting(models.Plain()), key, 6000, tmp_path, shard_rows=2000, workers=1)
    [schema] = {pq.read_schema(file) for file in result.files}
    assert schema.field("count").type == pa.float64()
    rows = ray.data.read_parquet(str(tmp_path)).to_pandas()
    assert (len(rows), (rows["note"] == "checked").sum()) == (6000, 4000)
    assert detect(rows.drop(columns="note"), key).detected


@pytest.mark.sdv
def test_sdv_shards_share_no_row_or_key(key, tmp_path):
    from tests.adapters import synthesizers

    synthesizers.fresh().save(tmp_path / "model.pkl")
    cluster.sample(tmp_path / "model.pkl", key, 4000, tmp_path / "rows", shard_rows=1000, first_row=6000)
    rows = pd.read_parquet(tmp_path / "rows")
    assert rows["id"].tolist() == [f"ID_{number}" for number in range(6000, 10_000)]
    assert rows["account"].is_unique
    assert not rows.duplicated(list(synthesizers.MODELLED)).any()
    assert rows["name"].nunique() > 3000
    assert detect(tmp_path / "rows", key).detected


def test_a_models_error_comes_back_with_its_traceback(key, tmp_path):
    with pytest.raises(cluster.ClusterError, match="ValueError: the licence has expired") as raised:
        cluster.sample(models.Failing(), key, 1000, tmp_path)
    assert "before_shard_rows" in raised.value.__notes__[0]
    assert not models.shards_in(tmp_path)


def test_a_model_that_always_crashes_ends_the_job(key, tmp_path, monkeypatch):
    monkeypatch.setattr("rintaw_sampler.cluster.generating.ATTEMPTS", 1)
    with pytest.raises(cluster.ClusterError, match=r"died each time it tried part-00000\.parquet"):
        cluster.sample(models.Crashing(), key, 1000, tmp_path)


def test_a_worker_that_is_given_no_gpu_sees_none(key, tmp_path):
    cluster.sample(models.Watching(tmp_path), key, 1000, tmp_path / "rows", gpus_per_worker=0)
    assert (tmp_path / "visible GPUs").read_text() == "''"


def test_the_cluster_is_on_loopback_and_has_no_server_that_calls_out(job):
    import psutil  # Ray brings it

    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    addresses, commands = set(), []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            commands += process.cmdline()
            addresses |= {end.ip for link in process.net_connections() for end in (link.laddr, link.raddr) if end}
    assert addresses
    assert all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in addresses)
    assert any(word.endswith("raylet") for word in commands)
    assert not any(word.endswith("dashboard.py") for word in commands)


def test_a_running_cluster_is_left_running(job):
    import ray

    with pytest.raises(cluster.ClusterError, match="already running"), cluster.local():
        pass
    assert ray.is_initialized()
    assert ray.data.DataContext.get_current().enable_progress_bars


def test_the_key_is_in_no_file_and_not_in_the_object_store(job, key, ray_folder):
    import ray

    with stages(key) as running:
        assert ray.get(running._key) == key
        assert ray.experimental.get_object_locations([running._key])[running._key]["node_ids"] == []
    files = [file for folder in (ray_folder, job.folder) for file in Path(folder).rglob("*") if file.is_file()]
    assert any(file.name == "raylet.out" for file in files)
    secret = key._secret
    for content in map(Path.read_bytes, files):
        assert not any(form in content for form in (secret, secret.hex().encode(), repr(secret).encode()))
    assert b"acme" not in (job.folder / "_rintaw.json").read_bytes()


def test_workers_add_to_one_record(key, tmp_path):
    options = {"shard_rows": 1000, "recipient": "acme", "record": tmp_path / "record", "seed": 0}
    rows = pd.read_parquet(cluster.sample(models.Plain(), key, 3000, tmp_path / "rows", **options).folder)
    assert len(released_rows(tmp_path / "record")) == 3000
    assert (locate(rows, key, tmp_path / "record").recipient == "acme").all()
    found = cluster.detect(tmp_path / "rows", key, record=tmp_path / "record")
    assert (found.recipients[0].recipient, found.matched_rows) == ("acme", 3000)
    assert found == detect(tmp_path / "rows", key, record=tmp_path / "record", device="cpu")
    with pytest.raises(InputError, match="differs in: record"):
        cluster.sample(models.Plain(), key, 3000, tmp_path / "rows", **options | {"record": None})
