"""All the tables of one pipeline."""

import json
from dataclasses import replace
from itertools import pairwise

from librt.vecs import vec
from mypy_extensions import u64

from hfplug.arrays.vecs import to_vec
from hfplug.engine.tables import ModelTable, Tables
from hfplug.spec import pipeline as spec
from hfplug.tables.bpe import build_bpe, can_read_bytes
from hfplug.tables.cuts.cutter import build_cutter
from hfplug.tables.cuts.steps import minds_the_start
from hfplug.tables.models import build_unigram, build_wordlevel, build_wordpiece
from hfplug.tables.seeds import build_seeds
from hfplug.tables.steps import build_step
from hfplug.tables.triggers import build_triggers
from hfplug.tables.widths import NFC, build_widths


def build_tables(pipeline: spec.Pipeline) -> Tables:
    model: ModelTable
    steps, vocabulary = pipeline.steps, None
    match pipeline.model:
        case spec.Bpe():
            byte_level = steps[-1:] == (spec.TO_BYTES,) and can_read_bytes(pipeline.model)
            steps = steps[:-1] if byte_level else steps
            model, vocabulary = build_bpe(pipeline.model, byte_level)
        case spec.WordPiece():
            model = build_wordpiece(pipeline.model)
        case spec.WordLevel():
            model = build_wordlevel(pipeline.model)
        case spec.Unigram():
            model = build_unigram(pipeline.model)
    tables = [build_step(step) for step in steps]
    start_matters = any(
        minds_the_start(step) or (isinstance(step, spec.EnsurePrefix) and step.first_only)
        for step in steps
    )
    processor = pipeline.post_processor
    unseeded = Tables(
        tables,
        to_vec(build_triggers(tables)),
        model,
        build_cutter(steps, tables, vocabulary),
        start_matters,
        _is_one_word(pipeline),
        list(processor.prefix),
        list(processor.suffix),
        to_vec(build_widths(pipeline)),
        NFC in pipeline.steps,
        json.dumps(processor.description),
        vec[u64](),
    )
    return replace(unseeded, seeds=build_seeds(pipeline, unseeded))


def _is_one_word(pipeline: spec.Pipeline) -> bool:
    """With no unknown token BPE may drop a character, which moves the rest of its piece."""
    if not isinstance(pipeline.model, spec.Bpe) or pipeline.model.unknown is None:
        return False
    pairs = pairwise([None, *pipeline.steps])
    return all(_never_matches(step, before) for before, step in pairs if type(step) is spec.Split)


def _never_matches(split: spec.Split, before: spec.Step | None) -> bool:
    """Gemma splits at spaces, just after it has replaced them all."""
    if not isinstance(before, spec.ReplaceChar) or before.char in before.content:
        return False
    return split == spec.Split(f"\\x{{{ord(before.char):X}}}", split.behavior)
