"""The exact pipeline: every step, then the model. It defines the ids, and the cache replays it."""

from typing import Final, final

from mypy_extensions import i64

from hfplug.engine.ints import LARGE, Table
from hfplug.engine.models.base import Model, Tokens
from hfplug.engine.models.bpe import Bpe
from hfplug.engine.models.greedy import Greedy
from hfplug.engine.models.unigram import Unigram
from hfplug.engine.models.wordpiece import WordLevel, WordPiece
from hfplug.engine.steps.added_tokens import AddedTokens
from hfplug.engine.steps.edits import EnsurePrefix, MapChars, Prepend, Replace, Strip, ToBytes
from hfplug.engine.steps.pieces import PLAIN, SPAN, Pieces, Step
from hfplug.engine.steps.precompiled import Precompiled
from hfplug.engine.steps.split import Split
from hfplug.engine.steps.unicode_form import UnicodeForm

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
    step.concerns = table["concerns"]
    return step


@final
class Pipeline:
    def __init__(self, table: Table) -> None:
        self.steps = [load_step(step) for step in table["steps"]]
        self.model: Model = MODELS[table["model"]["kind"]](table["model"])
        self.pieces = Pieces()

    def prepare(self, data: bytes, start: i64, end: i64, continued: bool) -> Pieces:
        """The pieces that the model will see. They last until the next call."""
        pieces = self.pieces
        pieces.load(data, start, end, continued)
        for step in self.steps:
            if step.concerns & pieces.groups:
                step.apply(pieces)
        return pieces

    def encode(self, data: bytes, start: i64, end: i64, continued: bool, out: Tokens) -> None:
        pieces = self.prepare(data, start, end, continued)
        spans = pieces.spans
        for at in range(0, spans.size, SPAN):
            if spans.at(at + 2) != PLAIN:
                out.ids.push(spans.at(at + 2))
            elif spans.at(at) < spans.at(at + 1):
                self.model.encode(pieces.text.chars.items, spans.at(at), spans.at(at + 1), out)
        self.tidy(end - start)

    def tidy(self, size: i64) -> None:
        """Give back the scratch space that a text of `size` bytes took, if that was much."""
        if size > LARGE:
            self.pieces.release()
            self.model.release()
