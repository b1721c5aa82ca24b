"""What every model reads and writes."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i32, i64

from hfplug.engine import utf8
from hfplug.engine.ints import Ints
from hfplug.engine.lookup.pair_map import ABSENT
from hfplug.engine.models.queue import Queue

# The model names an unknown token that its vocabulary lacks, or needs one and names none.
MISSING: Final = -2


@final
class Tokens:
    """Ids and, if `aligned`, the units of the queue that each one covers."""

    def __init__(self, aligned: bool) -> None:
        self.aligned = aligned
        self.ids = Ints()
        self.starts = Ints()
        self.ends = Ints()
        self.bounds = Ints()  # where each piece's ids start, and then the end of all

    def clear(self) -> None:
        self.truncate(0)
        self.bounds.size = 0
        self.end_piece()

    def end_piece(self) -> None:
        self.bounds.push(self.ids.size)

    def push(self, token: i64, start: i64, end: i64) -> None:
        self.ids.push(token)
        if self.aligned:
            self.starts.push(start)
            self.ends.push(end)

    def truncate(self, size: i64) -> None:
        self.ids.size = size
        if self.aligned:
            self.starts.size = size
            self.ends.size = size

    def release(self) -> None:
        self.ids.release()
        self.starts.release()
        self.ends.release()
        self.bounds.release()


class Model:
    """A model defines `encode`, or `encode_all` if it gains from having many pieces at once."""

    reads_bytes: bool = False  # whether the units in its queue are bytes, and not characters
    spelled_as_found: i64 = ABSENT  # a token that stands for the text it covers

    def encode_all(self, queue: Queue, out: Tokens) -> None:
        for piece in range(queue.size()):
            self.encode_piece(queue, piece, out)

    def encode_piece(self, queue: Queue, piece: i64, out: Tokens) -> None:
        token = queue.tokens.at(piece)
        if token == ABSENT:
            self.encode(queue.units.items, queue.start(piece), queue.end(piece), out)
        else:
            out.push(token, queue.start(piece), queue.end(piece))
        out.end_piece()

    def encode(self, units: vec[i32], start: i64, end: i64, out: Tokens) -> None:
        """Append the tokens of one piece, which is not empty."""
        raise NotImplementedError

    def release(self) -> None:
        """Give back what one huge piece took."""


def require_unknown(token: i64) -> i64:
    if token == MISSING:
        raise ValueError(
            "the text holds something outside the vocabulary, and the tokenizer's unknown token "
            "is not in the vocabulary either: add it, or clean the text"
        )
    return token


def fall_back_to_bytes(fallback: vec[i32], text: Ints) -> bool:
    """Replace each byte of `text` by its <0xXX> token. False if one has none."""
    for index in range(text.size):
        token = i64(fallback[text.at(index)])
        if token == ABSENT:
            return False
        text.put(index, token)
    return True


def push_unknown(
    chars: vec[i32], start: i64, end: i64, fallback: vec[i32], unknown: i64, out: Tokens
) -> None:
    """The <0xXX> token of each byte of these characters if all have one, and else `unknown`."""
    spelling = Ints()
    for index in range(start, end):
        utf8.push_bytes(i64(chars[index]), spelling)
    if fall_back_to_bytes(fallback, spelling):
        for index in range(spelling.size):
            out.push(spelling.at(index), start, end)
    else:
        out.push(require_unknown(unknown), start, end)
