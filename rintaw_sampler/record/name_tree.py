"""A sparse Merkle tree from names to digests. It shows that a name has one digest, and nothing of any other name.

A name's leaf stands at the place that its hash gives, so no name can have two. Each empty branch is a hash of a secret,
and so looks like a full one. The path to one leaf therefore cannot be used to check a guess at another's name.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence

# A place has this many bits. Two names of one record would share a place about once in 2⁶⁴ pairs.
DEPTH = 64


class NameTree:
    """The whole tree, which only someone with every leaf and the secret can make."""

    def __init__(self, digests: Mapping[str | None, str], secret: str) -> None:
        self._secret = secret
        self._nodes = {_place(name): _hash("leaf", digest) for name, digest in digests.items()}
        level = set(self._nodes)
        for _ in range(DEPTH):
            level = {place[:-1] for place in level}
            self._nodes |= {place: _hash("node", self._node(place + "0"), self._node(place + "1")) for place in level}

    @property
    def root(self) -> str:
        return self._node("")

    def path(self, name: str | None) -> list[str]:
        """The sibling of each node from the name's leaf up to the root."""
        place = _place(name)
        return [self._node(place[:depth] + "10"[int(place[depth])]) for depth in reversed(range(DEPTH))]

    def _node(self, place: str) -> str:
        return self._nodes.get(place) or _hash("empty", self._secret, place)


def root_of(name: str | None, digest: str, path: Sequence[str]) -> str:
    """The root of the tree in which this path leads up from the name's leaf. The path has DEPTH hashes."""
    node = _hash("leaf", digest)
    for bit, sibling in zip(reversed(_place(name)), path, strict=True):
        node = _hash("node", node, sibling) if bit == "0" else _hash("node", sibling, node)
    return node


def _place(name: str | None) -> str:
    return f"{int(_hash('name', json.dumps(name)), 16):0256b}"[:DEPTH]


def _hash(*words: str) -> str:
    return hashlib.sha256(" ".join(words).encode()).hexdigest()
