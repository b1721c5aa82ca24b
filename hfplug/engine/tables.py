"""What hfplug.tables builds and the engine runs on. The class that reads a table explains it.

This module is not compiled: mypyc 2.5 never frees a vec that is passed to a compiled constructor.
"""

from dataclasses import dataclass

from librt.vecs import vec
from mypy_extensions import i32, i64, u8, u16, u32, u64


@dataclass(frozen=True)
class CharRuns:
    edges: vec[i32]
    values: vec[i32]


@dataclass(frozen=True)
class WordMapTable:
    slots: vec[u64]
    pool: vec[i32]


@dataclass(frozen=True)
class PerfectMapTable:
    groups: vec[u32]
    slots: vec[i64]


@dataclass(frozen=True)
class MatcherTable:
    classes: CharRuns
    starts: vec[i32]
    openers: vec[u8]
    moves: vec[i32]
    edge: int
    backward: vec[i32]


@dataclass(frozen=True)
class AddedTokensTable:
    trie: vec[i64]
    ids: vec[i32]
    flags: vec[i32]
    kinds: CharRuns


@dataclass(frozen=True)
class MapCharsTable:
    index: CharRuns
    pool: vec[i32]


@dataclass(frozen=True)
class ToBytesTable:
    alphabet: vec[i32]


@dataclass(frozen=True)
class ReplaceTable:
    matcher: MatcherTable
    content: vec[i32]


@dataclass(frozen=True)
class UnicodeFormTable:
    decompositions: MapCharsTable
    traits: CharRuns
    composes: bool
    composites: PerfectMapTable


@dataclass(frozen=True)
class PrecompiledTable:
    units: vec[u32]
    replacements: vec[u8]
    kinds: CharRuns


@dataclass(frozen=True)
class StripTable:
    spaces: CharRuns
    left: bool
    right: bool


@dataclass(frozen=True)
class PrependTable:
    content: vec[i32]


@dataclass(frozen=True)
class EnsurePrefixTable:
    char: int
    first_only: bool


@dataclass(frozen=True)
class SplitTable:
    matcher: MatcherTable
    joins: int
    dropped: int


StepTable = (
    AddedTokensTable
    | MapCharsTable
    | ToBytesTable
    | ReplaceTable
    | UnicodeFormTable
    | PrecompiledTable
    | StripTable
    | PrependTable
    | EnsurePrefixTable
    | SplitTable
)


@dataclass(frozen=True)
class MergeTable:
    ranks: PerfectMapTable
    merged: vec[i32]  # by rank; empty if each merge has the id of its result as its rank


@dataclass(frozen=True)
class BpeTable:
    byte_level: bool
    fallback: vec[i32]
    unknown: int
    fuse_unknown: bool
    prefix: str
    suffix: str
    alphabets: list[CharRuns]
    whole: WordMapTable
    merges: MergeTable


@dataclass(frozen=True)
class GreedyTable:
    byte_level: bool
    fallback: vec[i32]
    unknown: int
    trie: vec[i64]


@dataclass(frozen=True)
class UnigramTable:
    trie: vec[i64]
    scores: vec[float]
    unknown: int
    fallback: vec[i32]


@dataclass(frozen=True)
class WordPieceTable:
    trie: vec[i64]
    prefix: vec[i32]
    unknown: int
    longest_word: int


@dataclass(frozen=True)
class WordLevelTable:
    words: WordMapTable
    unknown: int


ModelTable = BpeTable | GreedyTable | UnigramTable | WordPieceTable | WordLevelTable


@dataclass(frozen=True)
class CutTable:
    traits: vec[i64]
    verdicts: vec[u8]
    right_classes: int
    joined: vec[u8]
    safe_pairs: vec[u8]
    between_pairs: vec[u8]  # those of them that always lie between two pieces
    ascii_combines: bool
    moves: vec[u16]
    pair_classes: vec[u8]
    pair_moves: vec[u8]
    plain_states: vec[u8]
    is_cut: vec[u8]


@dataclass(frozen=True)
class Tables:
    steps: list[StepTable]
    triggers: vec[i32]
    model: ModelTable
    cuts: CutTable
    start_matters: bool
    one_word: bool  # whether all the text between two added tokens is one piece
    prefix: list[int]  # the special tokens around a single text
    suffix: list[int]
    widths: vec[i32]  # see hfplug.tables.widths
    composes: bool
    post_processor: str  # as JSON
    seeds: vec[u64]  # see hfplug.tables.seeds
