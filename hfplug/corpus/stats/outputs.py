"""The figures of finished outputs, from the ids that they hold."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hfplug.core import Core
from hfplug.corpus.names import MANIFEST
from hfplug.corpus.progress import show_progress
from hfplug.corpus.read import ReadOptions, redact_url
from hfplug.corpus.read.kept import labels
from hfplug.corpus.stats import aggregator
from hfplug.corpus.stats.aggregator import Aggregator, checked_total
from hfplug.corpus.stats.collectors import StatsOptions
from hfplug.corpus.stats.figures import Figures, map_parts
from hfplug.corpus.stats.measuring import as_one_source
from hfplug.corpus.stats.scan import OTHER_FILES, RunTasks, labeller
from hfplug.corpus.stats.tokenizer_info import TokenizerInfo
from hfplug.errors import SourceError
from hfplug.parallel.tasks.progress import report_progress
from hfplug.tokenizer import chat_core_of

if TYPE_CHECKING:
    from hfplug.corpus.write.stored import Piece, StoredOutput


class _Task(NamedTuple):
    piece: "Piece"
    file: str
    label: str  # in `by_file`
    first_row: int


def open_outputs(
    locations: Sequence[Any], options: ReadOptions, *, has_tokenizer: bool
) -> dict[str, "StoredOutput"]:
    """The outputs by their names, or none if the locations are to be read as a corpus of text."""
    if replace(options, group_by=None) != ReadOptions() or not all(map(_may_be_output, locations)):
        return {}
    from hfplug.corpus.write.stored import open_output  # a corpus of text does without this import

    outputs: dict[str, StoredOutput] = {}
    for location in locations:
        output = open_output(location)
        if not output or (has_tokenizer and "text" in output.manifest.options.get("keep", ())):
            return {}
        output.require_complete()
        if not any(
            other.storage.address() == output.storage.address() for other in outputs.values()
        ):
            is_local = os.path.exists(os.path.expanduser(location))
            outputs[
                os.fspath(location)
                if is_local
                else redact_url(f"{str(output.storage).rstrip('/')}/")
            ] = output
    return outputs


def _may_be_output(location: Any) -> bool:
    if not isinstance(location, str | os.PathLike):
        return False
    name = os.path.expanduser(location)
    return ":/" in name or os.path.exists(os.path.join(name, MANIFEST))


def tokenizer_of(
    outputs: Mapping[str, "StoredOutput"], given: Core | None, load: Callable[[str], Core]
) -> Core:
    """The tokenizer that wrote the outputs: the `given` one, or else the one that they name."""
    core = given
    for folder, output in outputs.items():
        written = f"{folder} was written with the tokenizer {output.tokenizer_name}"
        try:
            core = core or load(output.tokenizer_name)
        except (ValueError, OSError) as error:
            raise ValueError(f"{written}, which cannot be loaded. Name it with `tok=`.") from error
        if output.tokenizer_digest not in _digests(core):
            raise ValueError(
                f"{written}, and this one differs. Name that very one with `tok=`, at the same "
                "revision."
            )
    assert core is not None
    return core


def _digests(core: Core) -> Iterator[str]:
    """Those that an output of this tokenizer may hold, the likeliest first."""
    for variant in (lambda core: core, chat_core_of):
        for split in (None, True, False):
            yield variant(core).with_splitting(split).source.digest
    from hfplug.migrations.digests import earlier_digests

    yield from earlier_digests(core)


def measure_outputs(
    outputs: Mapping[str, "StoredOutput"],
    core: Core | None,
    options: StatsOptions,
    group_by: str | None,
    *,
    workers: int | None,
    quiet: bool,
    run: RunTasks,
) -> Figures:
    """With no tokenizer, only the totals. Of the text's sizes, only the sum is known."""
    first = next(iter(outputs.values()))
    info = (
        TokenizerInfo.of(first.tokenizer_name, core)
        if core
        else TokenizerInfo(first.tokenizer_name)
    )
    special = {output.manifest.options["add_special_tokens"] for output in outputs.values()}
    if options.share is not None or (True in special and not options.add_special_tokens):
        raise ValueError(
            "An output is measured whole, as it was written. Leave out `sample=` and "
            "`add_special_tokens=False`."
        )
    parts = []
    for name, output in outputs.items():
        if group_by is not None and group_by not in output.manifest.options.get("keep", ()):
            raise SourceError(f"{name} has kept no column {group_by!r} for `group_by=`.")
        pieces = output.pieces()
        if core:
            tasks = list(_tasks(name, pieces, options.max_files))
            whole = _scan(partial(_measure, core.id_limit, group_by), tasks, workers, quiet, run)
        else:
            # The ids that filled no block are still part of their documents.
            sums = (int(p.index().lengths.sum()) if output.block_size else p.tokens for p in pieces)
            whole = Figures(sum(piece.documents for piece in pieces), tokens=sum(sums))
        parts.append(as_one_source(replace(whole, bytes=_bytes_of(output)), name))
    whole = checked_total(parts)
    if any(part.documents and not part.bytes for part in parts):
        whole = replace(whole, bytes=0)
    return map_parts(whole, partial(replace, vocabulary=info, add_special_tokens=True in special))


def _bytes_of(output: "StoredOutput") -> int:
    """The size of its documents' text, or 0 if that is unknown. A manifest counts all it read."""
    totals, options = output.manifest.totals, output.manifest.options
    is_cut = totals["too_long"] and options["overflow"] != "split"
    lacks_rows = totals["too_short"] or (totals["unlabeled"] and "drop_unlabeled" in options)
    return 0 if is_cut or lacks_rows else totals["bytes"]


def _tasks(folder: str, pieces: list["Piece"], max_files: int) -> Iterator[_Task]:
    files = [f"{folder.rstrip('/')}/{piece.name}" for piece in pieces]
    label = labeller(files, max_files, OTHER_FILES)
    rows: Counter[str] = Counter()  # a merged file holds several pieces
    for piece, file in zip(pieces, files, strict=True):
        yield _Task(piece, file, label(file), rows[file])
        rows[file] += piece.documents


def _scan(
    measure: Callable[[_Task], Figures],
    tasks: list[_Task],
    workers: int | None,
    quiet: bool,
    run: RunTasks,
) -> Figures:
    whole, tokens = Figures(), sum(task.piece.tokens for task in tasks)
    with (
        show_progress("Reading", tokens, quiet=quiet, unit=" tokens") as advance,
        closing(run(measure, tasks, workers, advance)) as results,  # type: ignore[type-var]
    ):
        for figures in results:
            whole = checked_total([whole, figures])
    return whole


def _measure(id_limit: int, group_by: str | None, task: _Task) -> Figures:
    piece, file, label, row = task
    new_aggregator = partial(Aggregator, id_limit, group_by is not None)
    counting, closed = new_aggregator(), Figures()
    for batch in piece.read():
        count = len(batch.rows)
        groups = labels(batch.kept[group_by]) if batch.kept is not None and group_by else None
        records = np.zeros((aggregator.IS_NULL + 1, count), np.int64)
        records[aggregator.CELL] = counting.cells_of(
            (None, label), groups, records[aggregator.BYTES]
        )
        records[aggregator.ROW] = np.arange(row, row + count)
        records[aggregator.TOKENS] = np.diff(batch.rows.bounds)
        records[aggregator.IS_CHAT] = batch.mask is not None
        counting.add_tokens(batch.rows, records[aggregator.CELL], batch.mask)
        counting.add_records(file, records)
        if counting.is_full:
            closed, counting = checked_total([closed, counting.close()]), new_aggregator()
        row += count
        report_progress(len(batch.rows.ids))
    whole = replace(checked_total([closed, counting.close()]), by_size={})
    return map_parts(whole, partial(replace, empty=0))
