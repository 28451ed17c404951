from pathlib import Path

import pytest

from rintaw_sampler.support.atomic import atomic_write


def test_a_private_file_is_private_from_its_first_byte(tmp_path):
    path = tmp_path / "a"
    path.touch(0o644)
    with atomic_write(path, private=True) as file:
        assert Path(file.name).stat().st_mode & 0o777 == 0o600
        file.write(b"new")
        assert path.read_bytes() == b""
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)


def test_a_file_that_appears_meanwhile_is_not_overwritten(tmp_path):
    path = tmp_path / "a"
    with pytest.raises(FileExistsError), atomic_write(path, overwrite=False):
        path.write_text("theirs")
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "theirs")]
