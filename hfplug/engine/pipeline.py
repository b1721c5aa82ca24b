"""The exact pipeline: every step, then the model. It defines the ids, and the cache replays it."""

from typing import Final, final

from librt.strings import read_u32_le
from librt.vecs import vec
from mypy_extensions import i32, i64

from hfplug.engine import tables, utf8
from hfplug.engine.ints import LARGE
from hfplug.engine.lookup.char_table import BASIC_PLANE, clamp
from hfplug.engine.models.base import Model, Tokens
from hfplug.engine.models.bpe import Bpe
from hfplug.engine.models.greedy import Greedy
from hfplug.engine.models.queue import Queue
from hfplug.engine.models.unigram import Unigram
from hfplug.engine.models.wordpiece import WordLevel, WordPiece
from hfplug.engine.steps.added_tokens import AddedTokens
from hfplug.engine.steps.edits import EnsurePrefix, MapChars, Prepend, Replace, Strip, ToBytes
from hfplug.engine.steps.matcher import DEAD, Matcher
from hfplug.engine.steps.pieces import PLAIN, SPAN_FIELDS, Pieces, Step, Text
from hfplug.engine.steps.precompiled import Precompiled
from hfplug.engine.steps.split import MATCH, Split
from hfplug.engine.steps.unicode_form import UnicodeForm

LAST_BIT: Final = 30  # of `triggers`, which all later steps share
STEPS: Final = {
    tables.AddedTokensTable: AddedTokens,
    tables.EnsurePrefixTable: EnsurePrefix,
    tables.MapCharsTable: MapChars,
    tables.PrecompiledTable: Precompiled,
    tables.PrependTable: Prepend,
    tables.ReplaceTable: Replace,
    tables.SplitTable: Split,
    tables.StripTable: Strip,
    tables.ToBytesTable: ToBytes,
    tables.UnicodeFormTable: UnicodeForm,
}
MODELS: Final = {
    tables.BpeTable: Bpe,
    tables.GreedyTable: Greedy,
    tables.UnigramTable: Unigram,
    tables.WordLevelTable: WordLevel,
    tables.WordPieceTable: WordPiece,
}


def load_step(table: tables.StepTable) -> Step:
    step: Step = STEPS[type(table)](table)
    return step


@final
class Pipeline:
    def __init__(self, table: tables.Tables) -> None:
        self.steps = [load_step(step) for step in table.steps]
        # For each character, a bit for each step that may act on it. Most chunks skip most steps.
        self.triggers: vec[i32] = table.triggers
        self.model: Model = MODELS[type(table.model)](table.model)
        self.pieces = Pieces()
        self.queue = Queue()
        # The pattern of the last step, if a text that it matches whole is one piece.
        self.pattern: Matcher | None = None
        self.earlier_steps: i64 = (1 << min(max(len(self.steps) - 1, 0), LAST_BIT + 1)) - 1
        for last in self.steps[-1:]:
            if isinstance(last, Split) and last.dropped != MATCH and not len(last.matcher.backward):
                self.pattern = last.matcher

    def _prepare(self, data: bytes, start: i64, end: i64, continued: bool) -> Pieces:
        """The pieces that the model will see. They last until the next call."""
        pieces = self.pieces
        pieces.load(data, start, end, continued)
        triggered = self._triggered_steps(pieces.text)
        for index in range(i64(len(self.steps))):
            if triggered >> min(index, LAST_BIT) & 1:
                text = pieces.text
                self.steps[index].apply(pieces)
                if pieces.text is not text:
                    triggered = self._triggered_steps(pieces.text)
        return pieces

    def _triggered_steps(self, text: Text) -> i64:
        triggers = self.triggers
        chars = text.chars.items
        assert len(triggers) == BASIC_PLANE + 1
        steps: i32 = 0
        for index in range(text.size()):
            steps |= triggers[clamp(i64(chars[index]))]
        return i64(steps)

    def enqueue(self, data: bytes, start: i64, end: i64, continued: bool) -> Pieces:
        """Run the steps on a text, and put its pieces in the queue."""
        pieces = self._prepare(data, start, end, continued)
        spans = pieces.spans
        as_bytes = self.model.reads_bytes
        for at in range(0, spans.size, SPAN_FIELDS):
            if spans.at(at + 2) != PLAIN:
                self.queue.add_token(spans.at(at + 2))
            elif spans.at(at) < spans.at(at + 1):
                self.queue.add(pieces.text.chars.items, spans.at(at), spans.at(at + 1), as_bytes)
        return pieces

    def enqueue_chunk(self, data: bytes, start: i64, end: i64, continued: bool) -> None:
        """The same. Most chunks are one piece that no step changes, and go straight there."""
        if self.model.reads_bytes and self._is_one_piece(data, start, end):
            self.queue.add_bytes(data, start, end)
        else:
            self.enqueue(data, start, end, continued)

    def _is_one_piece(self, data: bytes, start: i64, end: i64) -> bool:
        pattern = self.pattern
        if pattern is None:
            return False
        triggers = self.triggers
        assert len(triggers) == BASIC_PLANE + 1
        state = pattern.first_state()
        triggered: i32 = 0
        while start < end and state != DEAD:
            char, width = utf8.decode(i64(read_u32_le(data, start)))
            triggered |= triggers[clamp(char)]
            state = pattern.after(state, char)
            start += width
        is_unchanged = i64(triggered) & self.earlier_steps == 0
        return is_unchanged and state != DEAD and pattern.matches_at_end(state)

    def encode_queue(self, out: Tokens) -> None:
        out.clear()
        self.model.encode_all(self.queue, out)

    def tidy(self, size: i64) -> None:
        """Give back the scratch space that a text of `size` bytes took, if that was much."""
        if size > LARGE:
            self.pieces.release()
            self.queue.release()
            self.model.release()
