import stat

import pytest

from rintaw_sampler import Key, RintawError, detect

SECRET = bytes(range(100, 132))


def test_a_key_file_is_private_and_read_back(tmp_path):
    key = Key.generate()
    key.save(tmp_path / "key")
    assert stat.S_IMODE((tmp_path / "key").stat().st_mode) == 0o600
    assert Key.load(tmp_path / "key") == key != Key.generate()


def test_a_key_file_is_never_overwritten(tmp_path):
    Key(SECRET).save(tmp_path / "key")
    with pytest.raises(RintawError, match="never overwritten"):
        Key.generate().save(tmp_path / "key")
    assert Key.load(tmp_path / "key") == Key(SECRET)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_key_file_that_went_through_an_editor_is_read(tmp_path, encoding):
    path = tmp_path / "key"
    Key(SECRET).save(path)
    path.write_text(f"\n  {path.read_text()} \n", encoding, newline="\r\n")
    assert Key.load(path) == Key(SECRET)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:40], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: text.replace(":64", ":65", 1), "checksum"),
        (lambda text: text.replace("v1", "v2"), "newer release"),
    ],
)
def test_a_damaged_key_file_is_refused_without_showing_it(tmp_path, damage, cause):
    path = tmp_path / "key"
    Key(SECRET).save(path)
    path.write_text(damage(path.read_text()))
    with pytest.raises(RintawError, match=cause) as error:
        Key.load(path)
    assert SECRET.hex()[4:16] not in str(error.value)


def test_the_secret_shows_in_no_repr_or_error():
    shown = [repr(Key(SECRET))]
    for misuse in (lambda: Key(SECRET.hex()), lambda: Key.load(SECRET.hex()), lambda: detect([], SECRET)):
        with pytest.raises(RintawError) as error:
            misuse()
        shown.append(str(error.value))
    assert not any(form in text for text in shown for form in (SECRET.hex()[:16], SECRET[:8].decode()))


def test_each_use_has_its_own_subkey():
    assert len({SECRET, Key(SECRET).subkey("a"), Key(SECRET).subkey("b"), Key(bytes(32)).subkey("a")}) == 4
