"""Resolve any source to a corpus."""

import os
import re
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from hfplug.corpus.read.corpus import Corpus
from hfplug.corpus.read.files import READ_ERRORS, STANDARD_INPUT, File
from hfplug.corpus.read.formats import FORMATS, format_by_suffix
from hfplug.corpus.read.in_memory import ROWS_AT_ONCE, DatasetPart, StreamPart, TablePart
from hfplug.corpus.read.json_files import starts_with_record
from hfplug.corpus.read.listing import Listing, choose_splits, list_files
from hfplug.corpus.read.options import ReadOptions
from hfplug.corpus.read.part import Part
from hfplug.errors import SourceError

_HUB_NAME = re.compile(r"\w[\w-]*(/\w[\w.-]*)?")
_BUNDLE = re.compile(r"\.(zip|7z|tgz|tar(\.\w+)?)$", re.IGNORECASE)
_HEAD_BYTES = 1 << 20


def open_corpus(source: Any, options: ReadOptions | None = None) -> Corpus:
    """Resolve a Python caller's source.

    A `str` or a `Path` is a location, and so is each of a list of `Path`s. A list of `str` holds
    texts. A `Corpus` is returned as it is.
    """
    options = options or ReadOptions()
    if isinstance(source, Corpus):
        return source
    if isinstance(source, str | os.PathLike):
        return open_locations([source], options)
    if isinstance(source, list | tuple) and source:
        if all(isinstance(item, os.PathLike) for item in source):
            return open_locations(source, options)
        if all(isinstance(item, str) and os.path.isfile(item) for item in source):
            warnings.warn(
                "A list of str is read as texts. To read these files, pass pathlib.Path objects.",
                stacklevel=3,
            )
    return Corpus(tuple(_object_parts("dataset", source, options)))


def open_locations(locations: Iterable[str | os.PathLike[str]], options: ReadOptions) -> Corpus:
    """Resolve files, folders, globs, URLs, hub dataset names, and "-" for standard input."""
    if options.input_format not in (None, *FORMATS):
        raise SourceError(f"--input-format must be one of {', '.join(FORMATS)}.")
    parts: list[Part] = []
    ignored: list[str] = []
    for location in map(str, locations):
        if listing := list_files(location, options):
            _refuse_unused_choice(location, listing, options)
            for file in listing.files:
                kind = FORMATS[options.input_format or _format_of(file, options)].part
                parts.append(kind.of(file, options))
            ignored += listing.ignored
        elif _may_be_on_hub(location):
            parts += _hub_parts(location, options)
        else:
            raise SourceError(f"There is no file or folder {location}. Check the path.")
    if ignored:
        names = ", ".join(ignored[:3]) + ", ..." * (len(ignored) > 3)
        warnings.warn(
            f"left out {len(ignored):,} file(s) with no data suffix: {names}. "
            "A glob reads every file that it matches.",
            stacklevel=4,
        )
    return Corpus(tuple(parts))


def _refuse_unused_choice(location: str, listing: Listing, options: ReadOptions) -> None:
    """To read every file in spite of the option would give the figures of another corpus."""
    for name, applies in [("split", listing.has_splits), ("subset", False)]:
        if getattr(options, name) is not None and not applies:
            raise SourceError(
                f"{location} has no {name}s to choose from. Leave out --{name}, and name the "
                "wanted files, or a glob of them."
            )


def _format_of(file: File, options: ReadOptions) -> str:
    if file.path == STANDARD_INPUT and options.is_utf8 and not (options.lines or options.separator):
        head = sys.stdin.buffer.peek(_HEAD_BYTES)  # type: ignore[union-attr]
        return "jsonl" if starts_with_record(head) else "text"
    named = format_by_suffix(file)
    if named == "json" and not file.is_pipe and not options.field:
        # JSON Lines is often published under this suffix.
        try:
            with file.open_utf8(options.encoding) as stream:
                return "jsonl" if starts_with_record(stream.readline(_HEAD_BYTES)) else "json"
        except READ_ERRORS:
            return "json"  # its reader reports the fault
    if not named and _BUNDLE.search(file.name):
        raise SourceError(f"{file.name} is a bundle of files. Unpack it, and name the folder.")
    return named or "text"


def _may_be_on_hub(location: str) -> bool:
    in_local_folder = os.path.isdir(os.path.dirname(location))
    return bool(_HUB_NAME.fullmatch(location)) and not (
        in_local_folder or format_by_suffix(File(location, location))
    )


def _hub_parts(name: str, options: ReadOptions) -> Sequence[Part]:
    """A dataset's own files where they are plain, since workers can share those. Else a stream."""
    import datasets

    try:
        builder = datasets.load_dataset_builder(name, options.subset)
    except Exception as error:  # the hub, its client and datasets each have their own errors
        raise SourceError(
            f"There is no file or folder {name}, and it does not load as a hub dataset: {error}"
        ) from None
    config = builder.config
    is_plain = builder.name in ("parquet", "arrow", "json") and all(
        getattr(config, setting, None) is None for setting in ("field", "filters")
    )
    files = {str(split): urls for split, urls in config.data_files.items()}
    urls = [url for split in choose_splits(name, list(files), options) for url in files[split]]
    if is_plain and all(format_by_suffix(File(url, url)) for url in urls):
        return open_locations(urls, replace(options, split=None, subset=None)).parts
    streams = datasets.IterableDatasetDict(builder.as_streaming_dataset())
    return _object_parts(name, streams, options)


def _object_parts(name: str, source: Any, options: ReadOptions) -> list[Part]:
    datasets = sys.modules.get("datasets")  # without it loaded, no object can be one of its own
    if datasets and isinstance(source, datasets.DatasetDict | datasets.IterableDatasetDict):
        splits = choose_splits(name, list(map(str, source)), options)
        return [part for split in splits for part in _object_parts(split, source[split], options)]
    if datasets and isinstance(source, datasets.Dataset):
        return [DatasetPart.of(name, source, options)]
    common: dict[str, Any] = {"name": name, "identity": "", "options": options, "size": 0}
    if datasets and isinstance(source, datasets.IterableDataset):
        if source.features is None:
            return [StreamPart(**common, objects=source.with_format(None))]
        tables = source.with_format("arrow").iter(ROWS_AT_ONCE)
        return [TablePart(**common, schema=source.features.arrow_schema, tables=tables)]
    is_series = hasattr(source, "isna") and not hasattr(source, "columns")  # its NaN is a null
    if is_series or isinstance(source, pa.Array | pa.ChunkedArray):
        source = {options.column: source}
    if isinstance(source, Mapping) or hasattr(source, "columns"):
        table = pa.table(source)
        return [TablePart(**common, schema=table.schema, tables=table.to_batches())]
    if isinstance(source, bytes) or not isinstance(source, Iterable):
        raise TypeError(
            f"A source is a path, a dataset or an iterable of texts, not {type(source).__name__}."
        )
    return [StreamPart(**{**common, "name": "texts"}, objects=source)]
