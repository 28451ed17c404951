"""The owner's secret, and its file."""

import hmac
import os
import re
import secrets
import unicodedata
from collections.abc import Callable
from functools import wraps
from pathlib import Path

from blake3 import blake3

from .errors import KEY_TEXT, InputError
from .support.atomic import atomic_write

KEY_BYTES = 32
_DERIVED_BYTES = 28
_TEXT = re.compile(rb"rintaw-key-v(\d+):([0-9a-f]{64}):([0-9a-f]{16})")
_LONGEST_FILE = 4096
_NOT_TEXT = b"\x00\xef\xbb\xbf\xfe\xff"  # what an editor's byte order mark or UTF-16 adds around ASCII


def _hiding_locals[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Cuts the function's frames from its errors, since debuggers and error trackers print each frame's variables."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return function(*args, **kwargs)
        except BaseException as error:
            del args, kwargs
            error.__context__ = None
            raise error.with_traceback(None) from None

    return call


class Key:
    """256 secret bits. Whoever holds them can mark, detect, forge and remove the mark."""

    __slots__ = ("_secret",)

    @_hiding_locals
    def __init__(self, secret: bytes) -> None:
        if not isinstance(secret, bytes | bytearray) or len(secret) != KEY_BYTES:
            raise InputError(f"A key is exactly {KEY_BYTES} bytes. Use Key.generate(), or Key.load(path) for a file.")
        self._secret = bytes(secret)

    @classmethod
    def generate(cls) -> Key:
        """A new key from the operating system's random source."""
        return cls(secrets.token_bytes(KEY_BYTES))

    @classmethod
    @_hiding_locals
    def parse(cls, text: str | bytes) -> Key:
        """The key in the text of a key file, as a secret store or an environment variable would hold it."""
        content = text.encode(errors="replace") if isinstance(text, str) else text
        match = _TEXT.fullmatch(content.translate(None, _NOT_TEXT).strip().lower())
        if match is None:
            raise InputError("The key is damaged, or is not one that `rintaw keygen` or Key.save wrote.")
        if match[1] != b"1":
            raise InputError("The key was written by a newer release. Upgrade rintaw-sampler.")
        key = cls(bytes.fromhex(match[2].decode()))
        if key.fingerprint != match[3].decode():
            raise InputError("The key is damaged: its checksum does not match. Restore it from a backup.")
        return key

    @classmethod
    @_hiding_locals
    def load(cls, path: str | os.PathLike[str]) -> Key:
        """Read a key file."""
        # No message repeats the path, since a secret pasted in its place would then be shown.
        try:
            with Path(path).open("rb") as file:
                content = file.read(_LONGEST_FILE)
        except OSError as error:
            raise InputError(f"Cannot read the key file: {error.strerror}.") from None
        return cls.parse(content)

    @_hiding_locals
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a new key file, and never overwrite one. Its mode is 0o600; on Windows, its folder's rights apply."""
        if KEY_TEXT.search(os.fspath(path)):
            raise InputError("Expected the name of a new file, not the text of a key.")
        try:
            with atomic_write(path, private=True, overwrite=False) as file:
                file.write(f"rintaw-key-v1:{self._secret.hex()}:{self.fingerprint}\n".encode())
        except FileExistsError:
            raise InputError(f"{path} already exists, and a key file is never overwritten.") from None
        except OSError as error:
            raise InputError(f"Cannot write the key to {path}: {error.strerror}.") from None

    @_hiding_locals
    def derive(self, name: str) -> Key:
        """The key of one release. An auditor who is shown it learns nothing of this key, or of any other."""
        if not isinstance(name, str) or not (text := unicodedata.normalize("NFC", name).strip()):
            raise InputError("A derived key is named by a text that is not empty, such as '2027-03 acme'.")
        secret = blake3(text.encode(errors="surrogatepass"), key=self.subkey("derived keys")).digest(_DERIVED_BYTES)
        return Key(secret + _seal(secret))

    @property
    def is_derived(self) -> bool:
        """Whether the key came from `derive`, which seals its last four bytes so that this outlasts saving."""
        return hmac.compare_digest(self._secret[_DERIVED_BYTES:], _seal(self._secret[:_DERIVED_BYTES]))

    def subkey(self, use: str) -> bytes:
        """32 secret bytes for one use, independent of those for any other."""
        return blake3(self._secret, derive_key_context=f"rintaw-sampler v1 {use}").digest()

    @property
    def fingerprint(self) -> str:
        """A public name for the key, which says nothing about the secret."""
        return self.subkey("fingerprint")[:8].hex()

    def __repr__(self) -> str:
        return f"Key(fingerprint={self.fingerprint!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Key) and hmac.compare_digest(self._secret, other._secret)

    def __hash__(self) -> int:
        return hash(self.fingerprint)


def _seal(secret: bytes) -> bytes:
    return blake3(secret, derive_key_context="rintaw-sampler v1 seal of a derived key").digest(KEY_BYTES - len(secret))


@_hiding_locals
def require_key(key: object) -> Key:
    """The argument, if it is a key. The error never shows it."""
    if not isinstance(key, Key):
        raise InputError(f"Expected a Key, not {type(key).__name__}. Use Key.generate() or Key.load(path).")
    return key
