import pytest
import torch
from blake3 import blake3
from hypothesis import given, settings
from hypothesis import strategies as st

from rintaw_sampler import RintawError
from rintaw_sampler.format.hashing import keyed_blocks, mix
from rintaw_sampler.format.signs import sign_bits, sign_streams

from . import plain

WORDS = st.integers(-(2**63), 2**63 - 1)
QUICK = settings(max_examples=40, derandomize=True, deadline=None, database=None)


@QUICK
@given(st.binary(min_size=32, max_size=32), st.lists(WORDS, min_size=1, max_size=8))
def test_torch_blake3_is_the_package_s_bit_for_bit(subkey, words):
    message = torch.tensor([words])
    assert keyed_blocks(subkey, message).numpy().tobytes() == blake3(message.numpy().tobytes(), key=subkey).digest(64)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_a_batch_of_several_blocks_is_hashed_row_by_row(device):
    messages = mix(torch.arange(80_000)).view(-1, 2)
    expected = b"".join(blake3(row.tobytes(), key=bytes(32)).digest(64) for row in messages.numpy())
    assert keyed_blocks(bytes(32), messages.to(device)).cpu().numpy().tobytes() == expected


@QUICK
@given(WORDS)
def test_the_mixer_is_splitmix64(word):
    assert int(mix(torch.tensor([word]))) & plain.MASK == plain.mix(word & plain.MASK)


def test_signs_are_the_bits_of_each_group_s_stream():
    secret, groups, positions = bytes(32), [-5, 0, 2**62], [0, 31, 32, 511, 512, 8191]
    signs = sign_bits(sign_streams(plain.subkey(secret, "use"), torch.tensor(groups), 8192), 0, 8192)[:, positions]
    assert signs.tolist() == [[plain.sign(secret, "use", group, p) for p in positions] for group in groups]


def test_no_two_groups_may_share_their_signs():
    with pytest.raises(RintawError, match="share their secret signs"):
        sign_streams(bytes(32), torch.tensor([1, 2, 1]), 512)
