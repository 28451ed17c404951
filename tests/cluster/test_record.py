import pandas as pd
import pytest

from rintaw_sampler import InputError, cluster, locate, released_rows

from . import models


@pytest.mark.slow
def test_workers_add_to_one_record(ray_folder, key, tmp_path):
    options = {"shard_rows": 1000, "recipient": "acme", "record": tmp_path / "record", "seed": 0}
    rows = pd.read_parquet(cluster.sample(models.Plain(), key, 3000, tmp_path / "rows", **options).folder)
    assert len(released_rows(tmp_path / "record")) == 3000
    assert (locate(rows, key, tmp_path / "record").recipient == "acme").all()
    with pytest.raises(InputError, match="differs in: record"):
        cluster.sample(models.Plain(), key, 3000, tmp_path / "rows", **options | {"record": None})


def test_the_record_may_not_lie_among_the_released_files(key, tmp_path):
    with pytest.raises(InputError, match="outside the folder"):
        cluster.sample(models.Plain(), key, 3000, tmp_path, record=tmp_path / "record")
