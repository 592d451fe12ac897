"""Philox 4x32-10 (Salmon et al., 2011) and XORWOW (Marsaglia, 2003), from their definitions."""

import numpy as np

MASK = 0xFFFF_FFFF
_STATE_BITS = 160


def philox(seed, blocks):
    """Four numbers for each counter, from 0."""
    a, b, c, d = np.arange(blocks, dtype=np.uint64), *np.zeros((3, blocks), np.uint64)
    key = [seed & MASK, seed >> 32]
    for _ in range(10):
        first, second = a * 0xD251_1F53, c * 0xCD9E_8D57
        a, b, c, d = (
            second >> 32 ^ b ^ key[0],
            second & MASK,
            first >> 32 ^ d ^ key[1],
            first & MASK,
        )
        key = [key[0] + 0x9E37_79B9 & MASK, key[1] + 0xBB67_AE85 & MASK]
    return np.stack([a, b, c, d], 1).astype(np.uint32).ravel()


def _shift(words):
    """One step of the five words, which are the last axis."""
    oldest, newest = words[..., 0], words[..., 4]
    mixed = oldest ^ oldest >> 2
    fresh = newest ^ newest << 4 ^ mixed ^ mixed << 1
    return np.concatenate([words[..., 1:], fresh[..., None]], -1)


def _bits(words):
    return np.unpackbits(np.ascontiguousarray(words).view(np.uint8), -1).astype(np.float32)


def _words(bits):
    return np.packbits(bits.astype(np.uint8), -1).view(np.uint32)


def xorwow(seed, streams, steps):
    """A row for each step. The streams lie 2**67 steps apart, and the seeding is rocRAND's."""
    low = 1228688033 * (seed & MASK ^ 0x2C7F_967F)
    high = 2073658381 * (seed >> 32 ^ 0xA036_97CB)
    first = (123456789 + low, 362436069 ^ low, 521288629 + high, 88675123 ^ high, 5783321 + low)
    counter = 6615241 + low + high

    # A step is linear in the state's bits, so squaring its matrix doubles the distance.
    jump = _bits(_shift(_words(np.eye(_STATE_BITS))))
    for _ in range(67):
        jump = jump @ jump % 2
    states = _bits(np.array([[word & MASK for word in first]], np.uint32))
    while len(states) < streams:
        states, jump = np.concatenate([states, states @ jump % 2]), jump @ jump % 2

    words, rows = _words(states[:streams]), []
    for step in range(1, steps + 1):
        words = _shift(words)
        rows.append(words[:, 4] + np.uint32(counter + 362437 * step & MASK))
    return np.stack(rows)
