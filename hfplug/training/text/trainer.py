"""Train a BPE tokenizer on text."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from hfplug.core import Core
from hfplug.corpus.progress import show_progress
from hfplug.corpus.read import ReadOptions, open_corpus
from hfplug.inputs.containers import as_builtin
from hfplug.parallel.cores import resolve_workers
from hfplug.tokenizer import Tokenizer, core_of
from hfplug.training.options import whole_number
from hfplug.training.text.merges import check_fits, learn_merges
from hfplug.training.text.template import Template
from hfplug.training.text.words import count_words


def train_bpe(
    texts: Any,
    vocab_size: int = 32000,
    *,
    like: Any = None,
    special_tokens: Iterable[str] = (),
    min_frequency: int = 0,
    max_token_length: int | None = None,
    workers: int | None = None,
    progress: bool = True,
    **read_options: Any,
) -> Tokenizer:
    """Learn the vocabulary and merges that `tokenizers`' BpeTrainer would, reading `texts` once.

    `texts` is a list, iterable or column of texts, an iterable of batches of them, a dataset, or a
    path, glob or hub dataset.
    `read_options` are those of `hfplug.stats`, such as `column="body"` or `lines=True`.

    - `vocab_size` counts the special tokens and the alphabet. Training stops short of it when no
      pair is left that occurs `min_frequency` times.
    - `like` is a BPE tokenizer whose pipeline and special tokens are kept. The default is
      byte-level, with all 256 bytes and GPT-2's split.
    - `special_tokens` take the first ids, after those of `like`.
    - `max_token_length`: as in BpeTrainer, tokens stay shorter than this, except pairs of letters.
    - `workers` is the most processes to use. `progress` shows the progress bars.
    """
    vocab_size = whole_number(vocab_size, "vocab_size", 1)
    min_frequency = whole_number(min_frequency, "min_frequency", 0)
    if max_token_length is not None:
        max_token_length = whole_number(max_token_length, "max_token_length", 1)
    template = Template.of(None if like is None else core_of(like), special_tokens)
    # Before the source is read, since it may be long and readable only once.
    check_fits({*template.reserved_tokens(), *template.initial_alphabet()}, vocab_size)

    corpus = open_corpus(texts, ReadOptions.given_to(train_bpe, read_options))
    corpus = corpus.map_iterables(_unbatched)
    splitter = Core(template.splitter(), template.config, 1)
    with show_progress("Counting words", corpus.size, quiet=not progress) as advance:
        words = count_words(corpus, splitter, resolve_workers(workers), advance)
    if not len(words):
        raise ValueError("There is nothing to train on: the input is empty, or has no words.")
    vocab, merges = learn_merges(
        words, template, vocab_size, min_frequency, max_token_length, not progress
    )
    del words
    return Tokenizer(template.filled(vocab, merges), template.config, workers=workers)


def _unbatched(items: Iterable[Any]) -> Iterable[Any]:
    """`train_from_iterator` takes batches of texts as well as texts, so this does too."""
    is_plain = isinstance(items, list | tuple) and set(map(type, items)) <= {str}
    return items if is_plain else _documents(items)


def _documents(items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        if isinstance(item, str | bytes | Mapping) or not isinstance(item, Iterable):
            yield item
            continue
        rows = list(as_builtin(item))
        is_chat = bool(rows) and isinstance(rows[0], Mapping)
        yield from [rows] if is_chat else rows
