"""Count characters without decoding."""

import numpy as np

from hfplug.arrays.flat import Int64s, Texts


def count_characters(texts: Texts) -> Int64s:
    """Each row's bytes, less those that continue a character."""
    bounds: Int64s = texts.bounds - texts.bounds[0]
    data = texts.data[texts.bounds[0] : texts.bounds[-1]]
    if not len(data) or data.max() < 0x80:
        return np.diff(bounds)
    bits = np.packbits(data.view(np.int8) < -0x40, bitorder="little")
    words = np.append(bits, np.zeros(8 - len(bits) % 8, np.uint8)).view("<u8")
    through_word = np.cumsum(np.bitwise_count(words), dtype=np.int64)
    word, bit = bounds >> 6, (bounds & 63).astype(np.uint64)
    continuations: Int64s = through_word[word] - np.bitwise_count(words[word] >> bit)
    return np.diff(bounds - continuations)
