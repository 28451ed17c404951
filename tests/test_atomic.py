import os
from pathlib import Path

import pytest

from rintaw_sampler.support.atomic import atomic_write, make_private_folder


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


def test_the_content_is_synced_before_the_rename_and_the_folder_after_it(tmp_path, monkeypatch):
    path, synced = tmp_path / "a", []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append((os.fstat(descriptor).st_ino, path.exists())))
    with atomic_write(path) as file:
        file.write(b"new")
    assert synced == [(path.stat().st_ino, False), (tmp_path.stat().st_ino, True)]


def test_each_new_folder_is_synced_in_its_parent(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    make_private_folder(tmp_path / "a" / "b")
    assert synced == [(tmp_path / "a").stat().st_ino, tmp_path.stat().st_ino]
