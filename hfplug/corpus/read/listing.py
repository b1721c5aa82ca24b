"""From a path, folder, glob or URL to the files that it names."""

import json
import re
from dataclasses import dataclass
from typing import Any

from hfplug.corpus.names import MARKERS
from hfplug.corpus.read.formats import format_by_content, format_by_suffix
from hfplug.corpus.read.options import ReadOptions
from hfplug.corpus.read.storage.files import File
from hfplug.corpus.read.storage.local import list_local
from hfplug.corpus.read.storage.urls import has_bare_password, public_url
from hfplug.errors import SourceError

# `datasets.data_files.FILES_TO_IGNORE`, which takes a second to import.
FILES_TO_IGNORE = (
    "README.md",
    "config.json",
    "dataset_info.json",
    "dataset_infos.json",
    "dummy_data.zip",
    "dataset_dict.json",
)
_NOTE = re.compile(
    r"((read_?me|licen[cs]es?|copying)([-_.][a-z][\w.-]*?)??|notice|copyright|changelog|citation"
    r"|authors|contributing|contributors|code_of_conduct|datasheet|(md5|sha\d+|check)sums?)"
    r"(\.(txt|text|md|rst|cff|bib))?|_success|_(common_)?metadata",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Listing:
    files: list[File]
    ignored: tuple[str, ...] = ()
    has_splits: bool = False
    is_folder: bool = True


def list_files(location: str, options: ReadOptions) -> Listing | None:
    """The files at `location` in order of name, or None if there is no such local path."""
    if (found := _list(location)) is None:
        return None
    files, is_folder = found
    name = public_url(location)
    files.sort(key=lambda file: file.name)
    if not files:
        raise SourceError(
            f"The folder {name} has no files."
            if is_folder
            else f"No file matches {name}. Check the pattern; ** matches subfolders."
        )
    if any(file.path.rpartition("/")[2] in MARKERS for file in files):
        raise SourceError(
            f"{name} holds an output that hfplug has not finished. Run the command that wrote it "
            "again."
        )
    return _choose_in_folder(name, files, options) if is_folder else Listing(files, is_folder=False)


def _list(location: str) -> tuple[list[File], bool] | None:
    if has_bare_password(location):
        raise SourceError(
            f"The password for {public_url(location)} has a /, ? or #. Write %2F, %3F or %23."
        )
    if location.lower().startswith(("http://", "https://")):
        from hfplug.corpus.read.storage.web import list_web

        return list_web(location)
    if "://" in location:
        from hfplug.corpus.read.storage.stores import list_store

        return list_store(location)
    try:
        return list_local(location)
    except OSError as error:
        raise SourceError(f"{location} cannot be listed: {error}") from None


def _choose_in_folder(folder: str, files: list[File], options: ReadOptions) -> Listing:
    by_path = {file.plain_path: file for file in files}
    root = min((path.rpartition("/")[0] for path in by_path), key=len)
    if index := by_path.get(f"{root}/dataset_dict.json"):
        splits = _load(index).get("splits", [])
        if any(f"{root}/{split}/state.json" in by_path for split in splits):
            chosen = choose_splits(folder, splits, options)
            saved = [file for split in chosen for file in _saved_files(f"{root}/{split}", by_path)]
            return Listing(saved, has_splits=True)
    if f"{root}/state.json" in by_path and f"{root}/dataset_info.json" in by_path:
        return Listing(_saved_files(root, by_path))
    data = [file for file in files if not _is_note(file)] or files
    if options.input_format != "text":
        named = [file for file in data if format_by_suffix(file.suffix)]
        data = [file for file in data if _holds_records(file, options)] if named else data
    read = {file.path for file in data}
    return Listing(data, tuple(file.name for file in files if file.path not in read))


def _holds_records(file: File, options: ReadOptions) -> bool:
    """A name such as part-00000 or rows.jsonl.1 tells no format, so the first bytes decide."""
    if file.is_stream or not re.fullmatch(r"\.?\d*", file.suffix):
        return bool(format_by_suffix(file.suffix))
    return format_by_content(file, options) != "text"


def _is_note(file: File) -> bool:
    name = file.plain_path.rpartition("/")[2]
    may_be_prose = format_by_suffix(file.suffix) in (None, "text")
    return name in FILES_TO_IGNORE or (may_be_prose and bool(_NOTE.fullmatch(name)))


def _saved_files(folder: str, by_path: dict[str, File]) -> list[File]:
    """The Arrow files of a `save_to_disk` folder."""
    try:
        entries = _load(by_path[f"{folder}/state.json"])["_data_files"]
        return [by_path[f"{folder}/{entry['filename']}"] for entry in entries]
    except KeyError as error:
        lacking = public_url(str(error.args[0]))
        raise SourceError(f"The saved dataset lacks {lacking!r}. Copy or save it again.") from None


def _load(file: File) -> Any:
    content = b"".join(file.chunks())
    try:
        return json.loads(content)
    except ValueError as error:
        raise SourceError(f"{file.name} is damaged ({error}). Save it again.") from None


def choose_splits(name: str, splits: list[str], options: ReadOptions) -> list[str]:
    if options.split is None:
        return splits
    if options.split not in splits:
        raise SourceError(
            f"{name} has no split {options.split!r}. Choose with `split=`: {', '.join(splits)}."
        )
    return [options.split]
