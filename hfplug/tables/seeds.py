"""The entries that a new cache starts with, so that the commonest words are never missed.

They are made by encoding texts, as all entries are. So a poor guess at a token's text wastes an
entry, and cannot give a wrong id. The texts come from the vocabulary alone.
"""

from dataclasses import replace

import numpy as np
from librt.vecs import vec
from mypy_extensions import u64

from hfplug.arrays.flat import Texts
from hfplug.arrays.vecs import reserved_vec, to_vec
from hfplug.engine.build_info import COMPILED
from hfplug.engine.cache import MOST_BUCKETS, Cache
from hfplug.engine.encoder import new_encoder
from hfplug.engine.models.base import MISSING
from hfplug.engine.output import NO_LIMIT
from hfplug.engine.tables import Tables
from hfplug.spec import pipeline as spec
from hfplug.spec.byte_tokens import from_byte_level

MOST_SEEDS = 1 << 18 if COMPILED else 1 << 7


def build_seeds(pipeline: spec.Pipeline, tables: Tables) -> vec[u64]:
    if tables.model.unknown == MISSING:  # it might refuse a text
        return vec[u64]()
    texts = Texts.from_strings(_likely_chunks(pipeline)[:MOST_SEEDS])
    cache = Cache(reserved_vec, MOST_BUCKETS, 2 * MOST_BUCKETS)
    encoder = new_encoder(replace(tables, start_matters=False), cache)  # no text opens a document
    bounds = to_vec(texts.bounds, np.int64)
    encoder.encode(texts.data.data, bounds, False, False, (), (), NO_LIMIT, None)
    return cache.seeds()


def _likely_chunks(pipeline: spec.Pipeline) -> list[str]:
    model, tokens = pipeline.model, list(pipeline.model.vocab)[:MOST_SEEDS]
    if spec.TO_BYTES in pipeline.steps:
        return [from_byte_level(token).decode(errors="ignore") for token in tokens]
    if isinstance(model, spec.Bpe):
        return [token.replace("▁", " ") for token in tokens]
    if isinstance(model, spec.Unigram):
        return [" " + token[1:] for token in tokens if token.startswith("▁")]
    prefix = model.prefix if isinstance(model, spec.WordPiece) else ""
    words = [token for token in tokens if not (prefix and token.startswith(prefix))]
    if spec.MapChars("lowercase") in pipeline.steps:
        words += [word.capitalize() for word in words]
    return [" " + word for word in words]
