"""How many bytes of text each id stands for. Their sums are offsets, at almost no cost.

A width is a lower bound: an unknown token, or one that swallows spaces, stands for more. So where
a row's widths add up to its size, each one is exact. That holds only for pipelines that never add
or rewrite text, and so the others have no widths. NFC is let through, as it changes few texts.
"""

import unicodedata

import numpy as np

from hfplug.arrays.flat import Int32s
from hfplug.spec import pipeline as spec
from hfplug.spec.byte_tokens import BYTE_TOKENS

NFC = spec.UnicodeForm(compatible=False, composes=True)
_SPACE = spec.ReplaceChar(" ", "▁")


def build_widths(pipeline: spec.Pipeline) -> Int32s:
    """By id, or empty."""
    model, steps = pipeline.model, pipeline.steps
    rewrites = [s for s in steps if not isinstance(s, spec.AddedTokens | spec.Split) and s != NFC]
    if not isinstance(model, spec.Bpe) or model.prefix or model.suffix:
        return np.empty(0, np.int32)
    if rewrites not in ([], [spec.TO_BYTES], [_SPACE]):
        return np.empty(0, np.int32)

    vocab = model.vocab
    added = [token for step in steps if isinstance(step, spec.AddedTokens) for token in step.tokens]
    widths = np.zeros(max([0, *vocab.values(), *(token.id for token in added)]) + 1, np.int32)
    widths[list(vocab.values())] = list(map(len if spec.TO_BYTES in steps else _width, vocab))
    for token in added:
        width = min(_width(token.content), _width(unicodedata.normalize("NFC", token.content)))
        widths[token.id] = min(width, widths[token.id] or width)
    if model.byte_fallback:
        widths[[vocab[token] for token in BYTE_TOKENS if token in vocab]] = 1
    if model.unknown in vocab:
        widths[vocab[model.unknown]] = 0
    return widths


def _width(token: str) -> int:
    return len(token.replace(_SPACE.content, _SPACE.char).encode())
