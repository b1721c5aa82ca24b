"""nanoGPT's `.bin`: the ids end to end, with no header and no index."""

from typing import Any

from numpy.typing import NDArray

from hfplug.arrays.flat import Int64s
from hfplug.corpus.write.formats.base import Writer


class NanoGptWriter(Writer):
    format = "nanogpt"

    def _write(self, ids: NDArray[Any], lengths: Int64s) -> None:
        self._data.write(ids)
