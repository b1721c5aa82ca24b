"""Chunking by trying every end, with the counts of `tokenizers`."""

import re

# In the order of preference, each with the gap in which a chunk may end.
KINDS = [r"(\n\n)", r"\.( |\n\n)|。(\n\n|)", r"( |\n\n)|、()"]


def ends_by_kind(text):
    """The places where a paragraph, a sentence, a word and a character end."""
    kinds = [
        {at for m in re.finditer(kind, text) for at in range(m.start(m.lastindex), m.end() + 1)}
        for kind in KINDS
    ]
    return [*kinds, set(range(len(text)))]


def best_kind(text, start, fits, least_share):
    """The best kind with an end that fits, past this share of the longest chunk that does."""
    fitting = {end for end in range(start + 1, len(text)) if fits(text[start:end])}
    near = {end for end in fitting if end - start > least_share * (max(fitting) - start)}
    return next(rank for rank, ends in enumerate(ends_by_kind(text)) if ends & near)


def kind_of(text, end):
    return next(rank for rank, ends in enumerate(ends_by_kind(text)) if end in ends)
