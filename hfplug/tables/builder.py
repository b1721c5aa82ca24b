"""All the tables of one pipeline."""

from hfplug.engine.ints import Table
from hfplug.spec import pipeline as spec
from hfplug.tables.bpe import build_bpe, can_read_bytes
from hfplug.tables.concerns import build_concerns
from hfplug.tables.cuts.cutter import build_cutter
from hfplug.tables.cuts.steps import minds_the_start
from hfplug.tables.models import build_unigram, build_wordlevel, build_wordpiece
from hfplug.tables.steps import build_step


def build_tables(pipeline: spec.Pipeline) -> Table:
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
    return {
        "steps": tables,
        "concerns": build_concerns(tables),
        "model": model,
        "cuts": build_cutter(steps, tables, vocabulary),
        "start_matters": any(
            minds_the_start(step) or (isinstance(step, spec.EnsurePrefix) and step.first_only)
            for step in steps
        ),
        "prefix": pipeline.post_processor.prefix,
        "suffix": pipeline.post_processor.suffix,
        "post_processor": pipeline.post_processor.description,
    }
