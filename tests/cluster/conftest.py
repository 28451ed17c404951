import shutil
import tempfile
from pathlib import Path

import pytest

from rintaw_sampler import Key, cluster


@pytest.fixture(scope="package")
def key():
    """Unlike the usual test key, its bytes are in no file by chance."""
    return Key(Key(bytes(range(32))).subkey("cluster tests"))


@pytest.fixture(scope="package")
def ray_folder(key):
    """Starts the one cluster, with two cores and two nominal GPUs, and gives the folder that Ray writes to."""
    pytest.importorskip("ray")
    folder = Path(tempfile.mkdtemp(prefix="ray"))  # short, since it holds Unix sockets
    key.save(folder / "key")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RINTAW_KEY", (folder / "key").read_text().strip())
        patch.setenv("RAY_TMPDIR", str(folder))
        patch.delenv("RAY_ADDRESS", raising=False)
        (folder / "key").unlink()
        with cluster.local(cpus=2, gpus=2):
            yield folder
    shutil.rmtree(folder, ignore_errors=True)
