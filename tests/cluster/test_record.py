import pytest

from rintaw_sampler import InputError, cluster

from . import models


def test_the_record_may_not_lie_among_the_released_files(key, tmp_path):
    with pytest.raises(InputError, match="outside the folder"):
        cluster.sample(models.Plain(), key, 3000, tmp_path, record=tmp_path / "record")
