"""The exact pipeline: every step, then the model. It defines the ids, and the cache replays it."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i32, i64

from hfplug.engine.ints import LARGE, Table
from hfplug.engine.lookup.char_table import BASIC_PLANE, clamp
from hfplug.engine.models.base import Model, Tokens
from hfplug.engine.models.bpe import Bpe
from hfplug.engine.models.greedy import Greedy
from hfplug.engine.models.queue import Queue
from hfplug.engine.models.unigram import Unigram
from hfplug.engine.models.wordpiece import WordLevel, WordPiece
from hfplug.engine.steps.added_tokens import AddedTokens
from hfplug.engine.steps.edits import EnsurePrefix, MapChars, Prepend, Replace, Strip, ToBytes
from hfplug.engine.steps.pieces import PLAIN, SPAN, Pieces, Step, Text
from hfplug.engine.steps.precompiled import Precompiled
from hfplug.engine.steps.split import Split
from hfplug.engine.steps.unicode_form import UnicodeForm

LAST_BIT: Final = 30  # of `concerns`, which all later steps share
STEPS: Final = {
    "AddedTokens": AddedTokens,
    "EnsurePrefix": EnsurePrefix,
    "MapChars": MapChars,
    "Precompiled": Precompiled,
    "Prepend": Prepend,
    "Replace": Replace,
    "Split": Split,
    "Strip": Strip,
    "ToBytes": ToBytes,
    "UnicodeForm": UnicodeForm,
}
MODELS: Final = {
    "Bpe": Bpe,
    "Greedy": Greedy,
    "Unigram": Unigram,
    "WordLevel": WordLevel,
    "WordPiece": WordPiece,
}


def load_step(table: Table) -> Step:
    step: Step = STEPS[table["kind"]](table)
    return step


@final
class Pipeline:
    def __init__(self, table: Table) -> None:
        self.steps = [load_step(step) for step in table["steps"]]
        # For each character, a bit for each step that may act on it. Most chunks skip most steps.
        self.concerns: vec[i32] = table["concerns"]
        self.model: Model = MODELS[table["model"]["kind"]](table["model"])
        self.pieces = Pieces()
        self.queue = Queue()

    def prepare(self, data: bytes, start: i64, end: i64, continued: bool) -> Pieces:
        """The pieces that the model will see. They last until the next call."""
        pieces = self.pieces
        pieces.load(data, start, end, continued)
        concerned = self._concerned_steps(pieces.text)
        for index in range(i64(len(self.steps))):
            if concerned >> min(index, LAST_BIT) & 1:
                text = pieces.text
                self.steps[index].apply(pieces)
                if pieces.text is not text:
                    concerned = self._concerned_steps(pieces.text)
        return pieces

    def _concerned_steps(self, text: Text) -> i64:
        concerns = self.concerns
        chars = text.chars.items
        assert len(concerns) == BASIC_PLANE + 1
        steps: i32 = 0
        for index in range(text.size()):
            steps |= concerns[clamp(i64(chars[index]))]
        return i64(steps)

    def enqueue(self, data: bytes, start: i64, end: i64, continued: bool) -> None:
        """Run the steps on a text, and put its pieces in the queue."""
        pieces = self.prepare(data, start, end, continued)
        spans = pieces.spans
        as_bytes = self.model.reads_bytes
        for at in range(0, spans.size, SPAN):
            if spans.at(at + 2) != PLAIN:
                self.queue.add_token(spans.at(at + 2))
            elif spans.at(at) < spans.at(at + 1):
                self.queue.add(pieces.text.chars.items, spans.at(at), spans.at(at + 1), as_bytes)

    def encode_queue(self, out: Tokens) -> None:
        out.clear()
        self.model.encode_all(self.queue, out)

    def tidy(self, size: i64) -> None:
        """Give back the scratch space that a text of `size` bytes took, if that was much."""
        if size > LARGE:
            self.pieces.release()
            self.queue.release()
            self.model.release()
