"""What the scheduler and the integrations ask of an encoder."""

from typing import Protocol

from hfplug.arrays.flat import BARE, Bytes, Int32s, Int64s, Rows, RowTemplate, Texts


class Backend(Protocol):
    """Encodes in the calling process. Threads may share one, and it survives a fork."""

    name: str
    may_refuse_text: bool  # as a model does that needs an unknown token and has none
    row_template: RowTemplate  # what `add_special_tokens=True` puts around one text

    def encode(
        self, texts: Texts, row_template: RowTemplate = BARE, out: Int32s | None = None
    ) -> Rows:
        """The ids may be written to the start of `out`, if they fit there."""

    def count(self, texts: Texts) -> Int64s:
        """The number of ids in each bare row."""

    def encode_one(self, text: bytes, row_template: RowTemplate = BARE) -> list[int]:
        """The ids of one short document, at the least cost for each call."""

    def next_cut(self, data: Bytes, start: int, end: int) -> int:
        """A safe cut soon after `start` in the document that runs to `end`, or else `end`.

        `start` and `end` may lie inside a character. The cut holds whatever follows `end`.
        """
