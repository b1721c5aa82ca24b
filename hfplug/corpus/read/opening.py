"""Resolve any source to a corpus."""

import os
import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from hfplug.corpus.read.corpus import Corpus
from hfplug.corpus.read.formats.table import FORMATS, file_part, format_by_suffix
from hfplug.corpus.read.listing import Listing, choose_splits, list_files
from hfplug.corpus.read.objects import object_parts
from hfplug.corpus.read.options import ReadOptions
from hfplug.corpus.read.part import Part
from hfplug.corpus.read.storage.files import suffixes_of
from hfplug.corpus.read.urls import public_url, redact_url
from hfplug.errors import SourceError

_HUB_NAME = re.compile(r"\w[\w-]*(/\w[\w.-]*)?")
_URL_AS_PATH = re.compile(r"^(?!file:)([a-z][a-z\d]+):/(?!/)")  # a Path makes one slash of two
_NAMES_SHOWN = 10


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
        if all(isinstance(item, str) and _names_file(item) for item in source):
            warnings.warn(
                "A list of str is read as texts. To read these files, pass pathlib.Path objects.",
                stacklevel=3,
            )
    return Corpus(tuple(object_parts("dataset", source, options)))


def open_locations(locations: Iterable[str | os.PathLike[str]], options: ReadOptions) -> Corpus:
    """Resolve files, folders, globs, URLs, hub dataset names, and "-" for standard input."""
    if options.input_format not in (None, *FORMATS):
        raise SourceError(f"`input_format=` must be one of {', '.join(FORMATS)}.")
    parts: list[Part] = []
    ignored: list[str] = []
    for location in map(_location, locations):
        if listing := list_files(location, options):
            _refuse_unused_choice(location, listing, options)
            parts += (
                replace(file_part(file, options), origin=redact_url(location))
                for file in listing.files
            )
            ignored += listing.ignored
        elif _may_be_on_hub(location):
            parts += _hub_parts(location, options)
        else:
            raise SourceError(f"There is no file or folder {public_url(location)}. Check the path.")
    if ignored:
        names = ", ".join(ignored[:_NAMES_SHOWN]) + ", ..." * (len(ignored) > _NAMES_SHOWN)
        warnings.warn(
            f"left out {len(ignored):,} file(s) that do not look like data: {names}. "
            "A file that is named, or that a glob matches, is always read.",
            stacklevel=4,
        )
    return Corpus(tuple(parts))


def _location(given: str | os.PathLike[str]) -> str:
    name = str(given)
    return name if os.path.exists(name) else _URL_AS_PATH.sub(r"\1://", name)


def _names_file(text: str) -> bool:
    is_url = re.fullmatch(r"\w+://\S+", text)
    return _names_data(text.partition("?")[0]) if is_url else os.path.isfile(text)


def _refuse_unused_choice(location: str, listing: Listing, options: ReadOptions) -> None:
    """To read every file in spite of the option would give the figures of another corpus."""
    for name, applies in [("split", listing.has_splits), ("subset", False)]:
        if getattr(options, name) is not None and not applies:
            raise SourceError(
                f"{public_url(location)} has no {name}s to choose from. Leave out `{name}=`, and "
                "name the wanted files, or a glob of them."
            )


def _names_data(path: str) -> bool:
    return format_by_suffix(suffixes_of(path)[0]) is not None


def _may_be_on_hub(location: str) -> bool:
    in_local_folder = os.path.isdir(os.path.dirname(location))
    return bool(_HUB_NAME.fullmatch(location)) and not (in_local_folder or _names_data(location))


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
    if is_plain and all(map(_names_data, urls)):
        return open_locations(urls, replace(options, split=None, subset=None)).parts
    streams = datasets.IterableDatasetDict(builder.as_streaming_dataset())
    return object_parts(name, streams, options)
