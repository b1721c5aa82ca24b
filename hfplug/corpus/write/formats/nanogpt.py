"""Ids end to end, with no index: nanoGPT's `.bin`, and llm.c's, which has a header."""

import numpy as np

from hfplug.arrays.flat import Int64s
from hfplug.corpus.write.formats.base import Span, Writer, WriterOptions

_LLMC_MAGIC_AND_VERSION = {2: (20240520, 1), 4: (20240801, 7)}  # by the bytes of an id


class NanoGptWriter(Writer):
    format = "nanogpt"

    @classmethod
    def lengths(cls, span: Span, options: WriterOptions) -> Int64s:
        """Rows are taken to end at each end-of-text id."""
        ends, seen = [np.array([0, len(span.tokens)])], 0
        for batch in cls.read(span, options):
            ends.append(seen + np.flatnonzero(batch.rows.ids == options.eos_id) + 1)
            seen += len(batch.rows.ids)
        return np.diff(np.unique(np.concatenate(ends)))


class LlmcWriter(NanoGptWriter):
    """The header is 256 int32: a magic number, a version, the number of ids, and zeros."""

    format = "llmc"
    header_bytes = 1024
    most_tokens = 2**31 - 1

    def _finish(self) -> None:
        if self.tokens > self.most_tokens:
            raise ValueError(
                f"An llmc file holds at most {self.most_tokens:,} tokens, and a shard has "
                f"{self.tokens:,}. Lower `target_bytes=`, or divide the largest file."
            )
        header = (*_LLMC_MAGIC_AND_VERSION[self.options.id_bytes], self.tokens)
        self._data.replace_start(np.array(header, "<i4").tobytes())
