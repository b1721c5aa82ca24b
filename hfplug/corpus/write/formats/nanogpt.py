"""nanoGPT's `.bin`: the ids end to end, with no header and no index."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hfplug.corpus.write.formats.base import StoredIds, Writer, WriterOptions, mapped, with_suffix
from hfplug.corpus.write.formats.files import BLOCK


class NanoGptWriter(Writer):
    format = "nanogpt"

    @classmethod
    def read(cls, stem: Path, options: WriterOptions) -> Iterator[StoredIds]:
        """The file does not mark its rows. They are blocks, or end with the end-of-text id."""
        ids = mapped(with_suffix(stem, ".bin"), options.dtype)
        if size := options.block_size:
            yield from ((row, None) for row in ids.reshape(-1, size))
            return
        start = 0
        for at in range(0, len(ids) if options.eos_id is not None else 0, BLOCK):
            for end in map(int, at + np.flatnonzero(ids[at : at + BLOCK] == options.eos_id) + 1):
                yield ids[start:end], None
                start = end
        if start < len(ids):
            yield ids[start:], None
