"""WordPiece and WordLevel: a word is spelled from the vocabulary, or is unknown as a whole."""

from typing import final

from librt.vecs import vec
from mypy_extensions import i32, i64

from hfplug.engine.lookup.pair_map import ABSENT
from hfplug.engine.lookup.trie import ROOT, Trie
from hfplug.engine.lookup.word_map import load_word_map
from hfplug.engine.models.base import Model, Tokens, require_unknown
from hfplug.engine.tables import WordLevelTable, WordPieceTable


@final
class WordPiece(Model):
    def __init__(self, table: WordPieceTable) -> None:
        self.trie = Trie(table.trie)
        self.unknown: i64 = table.unknown
        self.longest_word: i64 = table.longest_word
        node: i64 = ROOT
        prefix: vec[i32] = table.prefix
        for char in prefix:
            if node != ABSENT:
                node = self.trie.child(node, i64(char))
        self.after_prefix = node

    def encode(self, units: vec[i32], start: i64, end: i64, out: Tokens) -> None:
        first = out.ids.size
        node: i64 = ROOT
        if end - start > self.longest_word:
            node = ABSENT
        at = start
        while at < end and node != ABSENT:
            token, stop = self.trie.longest(node, units, at, end)
            if token == ABSENT:
                break
            out.push(token, at, stop)
            node = self.after_prefix
            at = stop
        if at < end:
            out.truncate(first)
            out.push(require_unknown(self.unknown), start, end)


@final
class WordLevel(Model):
    def __init__(self, table: WordLevelTable) -> None:
        self.words = load_word_map(table.words)
        self.unknown: i64 = table.unknown

    def encode(self, units: vec[i32], start: i64, end: i64, out: Tokens) -> None:
        token = self.words.get(units, start, end)
        out.push(require_unknown(self.unknown) if token == ABSENT else token, start, end)
