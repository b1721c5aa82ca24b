"""Count characters without decoding."""

import numpy as np

from hfplug.arrays.flat import Int64s, Texts

_BIT_COUNTS = np.array([byte.bit_count() for byte in range(256)], np.uint8)


def count_characters(texts: Texts) -> Int64s:
    """Each row's bytes, less those that continue a character."""
    bounds: Int64s = texts.bounds - texts.bounds[0]
    data = texts.data[texts.bounds[0] : texts.bounds[-1]]
    if not len(data) or data.max() < 0x80:
        return np.diff(bounds)
    bits = np.packbits(data.view(np.int8) < -0x40, bitorder="little")
    bits = np.append(bits, np.uint8(0))
    through_byte = np.cumsum(_BIT_COUNTS.take(bits), dtype=np.int64)
    byte, bit = bounds >> 3, bounds & 7
    continuations: Int64s = through_byte[byte] - _BIT_COUNTS[bits[byte] >> bit]
    return np.diff(bounds - continuations)
