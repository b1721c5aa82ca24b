"""Resolve any source to a corpus."""

import glob
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from hfplug.corpus.read.corpus import Corpus
from hfplug.corpus.read.formats import FORMATS, format_by_suffix, format_of
from hfplug.corpus.read.formats.objects import is_instance, recognize
from hfplug.corpus.read.listing import choose_splits, list_files
from hfplug.corpus.read.options import ReadOptions
from hfplug.corpus.read.part import Part
from hfplug.corpus.read.storage.files import suffixes_of
from hfplug.corpus.read.storage.urls import public_url, redact_url
from hfplug.errors import SourceError

_HUB_NAME = re.compile(r"\w[\w-]*(/\w[\w.-]*)?")
_URL_AS_PATH = re.compile(r"^(?!file:)([a-z][a-z\d]+):/(?!/)")  # a Path makes one slash of two
_NAMES_SHOWN = 10


def open_corpus(
    source: Any, options: ReadOptions | None = None, *, for_labels: bool = False
) -> Corpus:
    """Resolve a Python caller's source.

    A `str` or a `Path` is a location, and so is each of a list of `Path`s. A list of `str` holds
    texts. A `Corpus` is returned as it is. `for_labels` prefers columns of chats to one of text.
    """
    options = options or ReadOptions()
    if isinstance(source, Corpus):
        return source
    if isinstance(source, str | os.PathLike):
        return open_locations([source], options, for_labels=for_labels)
    if isinstance(source, list | tuple) and source:
        if all(isinstance(item, os.PathLike) for item in source):
            return open_locations(source, options, for_labels=for_labels)
        if all(isinstance(item, str) and _names_files(item) for item in source):
            raise SourceError(
                f"A list of str holds texts, but {public_url(source[0])} is a location. To read "
                "files, give each as a pathlib.Path. To read the names as texts, give iter(names)."
            )
    return Corpus(tuple(_object_parts("dataset", source, options, for_labels)))


def open_locations(
    locations: Iterable[str | os.PathLike[str]], options: ReadOptions, *, for_labels: bool = False
) -> Corpus:
    """Resolve files, folders, globs, URLs, hub dataset names, and "-" for standard input."""
    if options.input_format not in (None, *FORMATS):
        raise SourceError(f"`input_format=` must be one of {', '.join(FORMATS)}.")
    opener = _Opener(for_labels)
    for location in dict.fromkeys(map(_location, locations)):
        opener.add(location, options)
    read = {part.source.name for part in opener.parts}
    if ignored := [name for name in dict.fromkeys(opener.ignored) if name not in read]:
        names = ", ".join(ignored[:_NAMES_SHOWN]) + ", ..." * (len(ignored) > _NAMES_SHOWN)
        warnings.warn(
            f"left out {len(ignored):,} file(s) that are not data: {names}. "
            "A file that is named, or that a glob matches, is always read.",
            stacklevel=4,
        )
    return Corpus(tuple(opener.parts))


@dataclass
class _Opener:
    """Gathers the parts of locations. A file belongs to the first location that reaches it."""

    for_labels: bool
    parts: list[Part] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    reached: set[object] = field(default_factory=set)

    def add(self, location: str, options: ReadOptions, origin: str = "") -> None:
        if not (listing := list_files(location, options)):
            self._add_from_hub(location, options)
            return
        _refuse_choice(public_url(location), options, has_splits=listing.has_splits)
        origin = origin or _origin(location, listing.is_folder)
        keys = [file.key for file in listing.files]
        self.parts += (
            Part.whole(file, format_of(file, options), options, origin, self.for_labels)
            for file, key in zip(listing.files, keys, strict=True)
            if key not in self.reached
        )
        self.reached.update(keys)
        self.ignored += listing.ignored

    def _add_from_hub(self, name: str, options: ReadOptions) -> None:
        """A dataset's own files where they are plain, since workers can share those."""
        in_local_folder = os.path.isdir(os.path.dirname(name))
        if not _HUB_NAME.fullmatch(name) or in_local_folder or _names_data(name):
            raise SourceError(f"There is no file or folder {public_url(name)}. Check the path.")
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
        splits = choose_splits(name, list(files), options)
        urls = [url for split in splits for url in files[split]]
        if is_plain and all(map(_names_data, urls)):
            for url in urls:
                self.add(url, replace(options, split=None, subset=None), name)
            return
        streams = builder.as_streaming_dataset()
        for split in splits:
            source, format = recognize(split, streams[split], options.column)
            self.parts.append(Part.whole(source, format, options, name, self.for_labels))


def _object_parts(name: str, given: Any, options: ReadOptions, for_labels: bool) -> Iterator[Part]:
    is_dict = is_instance(given, "datasets", "DatasetDict", "IterableDatasetDict")
    is_that_split = str(getattr(given, "split", None)) == options.split
    _refuse_choice(f"The {type(given).__name__}", options, has_splits=is_dict or is_that_split)
    for each in choose_splits(name, list(map(str, given)), options) if is_dict else [name]:
        source, format = recognize(each, given[each] if is_dict else given, options.column)
        yield Part.whole(source, format, options, source.name, for_labels)


def _location(given: str | os.PathLike[str]) -> str:
    name = str(given)
    return name if os.path.exists(name) else _URL_AS_PATH.sub(r"\1://", name)


def _origin(location: str, is_folder: bool) -> str:
    if is_folder and "://" in location:  # so that its last step is hidden too
        path, mark, query = public_url(location).partition("?")
        location = f"{path.rstrip('/')}/{mark}{query}"
    return "standard input" if location == "-" else redact_url(location)


def _names_files(text: str) -> bool:
    if re.fullmatch(r"\w+://\S+", text):
        return _names_data(text.partition("?")[0])
    if re.fullmatch(r"\S*\*\S*", text) and _names_data(text):
        return any(glob.iglob(text, recursive=True))
    return os.path.isfile(text) or bool(re.search(r"\w/|/\w", text[:99]) and os.path.isdir(text))


def _names_data(path: str) -> bool:
    return format_by_suffix(suffixes_of(path)[0]) is not None


def _refuse_choice(source: str, options: ReadOptions, *, has_splits: bool) -> None:
    """To read everything in spite of the option would give the figures of another corpus."""
    for name, applies in [("split", has_splits), ("subset", False)]:
        if getattr(options, name) is not None and not applies:
            raise SourceError(
                f"{source} has no {name}s to choose from. Leave out `{name}=`, and give only the "
                "wanted files or rows."
            )
