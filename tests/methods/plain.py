"""docs/specification.md in plain Python, sharing no code with the library. Cells are numbers or lower-case words."""

import math
import struct
from bisect import bisect_left, bisect_right
from collections import Counter
from decimal import Decimal
from itertools import combinations, product

import numpy as np
from blake3 import blake3

MASK = 2**64 - 1


def subkey(secret, use):
    return blake3(secret, derive_key_context=f"rintaw-sampler v1 {use}").digest()


def mix(x):
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & MASK
    x = (x ^ x >> 27) * 0x94D049BB133111EB & MASK
    return x ^ x >> 31


def number(secret, cell):
    if not isinstance(cell, str):
        return float(cell)
    bits = int.from_bytes(blake3(cell.encode(), key=subkey(secret, "text")).digest(4), "little")
    return struct.unpack("<f", struct.pack("<I", bits & 0x07FFFFFF | 0x70000000))[0]


def rounded(value, digits):
    exact = Decimal(struct.unpack("<f", struct.pack("<f", value))[0])
    if digits is None or not exact or 2**97 <= exact < 2**113:
        return float(exact)
    last = exact.adjusted() - digits + 1
    return float(exact.quantize(Decimal(1).scaleb(max(last, -4) if exact.adjusted() >= -3 else last)))


def columns_of(secret, table, digits=None):
    """(tag, words, low ranks, high ranks) for each column, in keyed order."""
    columns = []
    for name, cells in table.items():
        label = name.replace("_", "").encode()
        tag = int.from_bytes(blake3(label, key=subkey(secret, "column names")).digest(8), "little", signed=True)
        values = [number(secret, cell) for cell in cells]
        bits = [struct.unpack("<I", struct.pack("<f", rounded(value, digits) + 0.0))[0] for value in values]
        words = [mix(each ^ tag & MASK) for each in bits]
        order = sorted(values)
        low, high = ([find(order, value) for value in values] for find in (bisect_left, bisect_right))
        columns.append((tag, words, low, high))
    return sorted(columns)


def sign(secret, use, group, position):
    block = blake3(struct.pack("<2Q", group & MASK, position // 512), key=subkey(secret, use)).digest(64)
    return 2 * (int.from_bytes(block, "little") >> position % 512 & 1) - 1


def flip(polarity, channel):
    def bits(word):
        return (word & (1 + channel % 7)).bit_count()

    if polarity <= 8:
        return (-1) ** (channel + bits(polarity - 1))
    return (-1) ** bits(polarity - 8) if polarity <= 12 else -((-1) ** bits(polarity - 12))


def z_of(terms, version):
    """The z of (channel, term) pairs. In version 3, that is under the best of the 16 polarities."""
    deviation = math.hypot(*(term for _, term in terms))
    if version < 3:
        return sum(term for _, term in terms) / deviation
    return max(sum(flip(polarity, channel) * term for channel, term in terms) for polarity in range(1, 17)) / deviation


def seed_z(secret, table, version=3):
    """Each bucket of each pair of columns counts if one row is in it."""
    use, size, digits = ("seed coins", 8192, None) if version == 1 else ("seed signs 2", 4096, 3)
    terms = []
    for a, b in combinations(columns_of(secret, table, digits), 2):
        buckets = Counter((x + y) % size for x, y in zip(a[1], b[1], strict=True))
        terms += [(bucket, sign(secret, use, a[0] + b[0], bucket)) for bucket, count in buckets.items() if count == 1]
    return z_of(terms, version)


def steady_z(secret, table):
    """Each row's steady sign in the coarse group of all columns, and in the eight groups of seven."""
    columns = columns_of(secret, table, 3)
    groups = [columns]
    for j in range(49, 57):
        groups.append(sorted(columns, key=lambda column, j=j: mix(column[0] + j & MASK) ^ 2**63)[:7])
    signs = {}
    for group in groups:
        number = sum(column[0] for column in group) + 1
        for words in zip(*(column[1] for column in group), strict=True):
            signs[number, sum(words) % 4096] = sign(secret, "steady seed signs", number, sum(words) % 4096)
    return sum(signs.values()) / math.sqrt(len(signs))


def rank_z(secret, table, version=3, frequencies=4):
    waves = []
    for tag, _, low, high in columns_of(secret, table):
        low, high = np.array([low, high]) / len(table)
        turns = [math.pi * f for f in range(1, frequencies + 1)]
        waves.append((tag, [math.sqrt(2) * (np.sin(t * high) - np.sin(t * low)) / (t * (high - low)) for t in turns]))
    terms = []
    for (i, a), (j, b), (k, c) in combinations(waves, 3):
        for f, g, h in product(range(frequencies), repeat=3):
            position = (0 if version == 1 else 256) + 36 * f + 6 * g + h
            term = (a[f] * b[g] * c[h]).sum() * sign(secret, "carrier coins", i + j + k, position)
            terms.append((mix(i + j + k + position & MASK) % 4096, term))
    return z_of(terms, version)


def paper_seeds(secret, table, count):
    """Algorithm 2, and the hash of the chosen cells."""
    columns = columns_of(secret, table)
    positions = [math.floor(i * (len(columns) - 1) / (count - 1) + 0.5) for i in range(count)]
    seeds = []
    for row in range(len(table)):
        by_rank = sorted(columns, key=lambda column: column[2][row] + column[3][row])
        seeds.append(sum(by_rank[position][1][row] for position in positions) & MASK)
    return seeds


def paper_bit(secret, seed):
    return blake3(struct.pack("<Q", seed), key=subkey(secret, "paper coins")).digest()[0] & 1


def paper_winners(secret, seeds, pairs, skips):
    """Algorithm 3. The first row of a pair is what the toss chose."""
    used, winners = set(), []
    for (one, other), skip in zip(pairs, skips, strict=True):
        if skip and seeds[one] in used and seeds[other] in used:
            winners.append(one)
            continue
        used |= {seeds[one], seeds[other]}
        winners.append(other if paper_bit(secret, seeds[other]) > paper_bit(secret, seeds[one]) else one)
    return winners
