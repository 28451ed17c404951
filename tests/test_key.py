import stat
from traceback import TracebackException

import pytest

from rintaw_sampler import Key, RintawError, detect
from rintaw_sampler.key import require_key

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


def test_key_text_in_the_wrong_place_shows_in_no_error_or_frame(tmp_path):
    Key(SECRET).save(tmp_path / "key")
    text = (tmp_path / "key").read_text().strip()
    (tmp_path / "damaged").write_text(text[:-1])
    misuses = [
        (Key, text),
        (Key.load, text),
        (Key.load, text.encode()),
        (Key.load, tmp_path / "damaged"),
        (Key.parse, text[:-1]),
        (Key.generate().save, tmp_path / text),
        (require_key, text),
    ]
    for function, argument in misuses:
        with pytest.raises((RintawError, TypeError)) as error:
            function(argument)
        shown = TracebackException(error.type, error.value, error.tb.tb_next, capture_locals=True)
        assert SECRET.hex()[:16] not in "".join(shown.format())
        assert error.value.__context__ is None
    with pytest.raises(RintawError, match="rintaw-key-v1") as error:
        detect(text, Key(SECRET))
    assert SECRET.hex()[:16] not in str(error.value)


def test_a_failed_save_leaves_no_file(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(RintawError, match="No space"):
        Key.generate().save(tmp_path / "key")
    assert not list(tmp_path.iterdir())


def test_a_derived_key_is_fixed_by_its_parent_and_name(key):
    assert key.derive("März") == key.derive(" Ma\u0308rz ")
    assert len({key, key.derive("a"), key.derive("A"), key.derive("a").derive("a"), Key(bytes(32)).derive("a")}) == 5
    assert (key.derive("a").is_derived, key.is_derived) == (True, False)
    with pytest.raises(ValueError, match="not empty"):
        key.derive(" ")
