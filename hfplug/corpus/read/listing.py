"""From a path, folder, glob or URL to the files that it names."""

import glob
import json
import os
from dataclasses import dataclass
from typing import Any

from hfplug.corpus.names import without_output
from hfplug.corpus.read.files import STANDARD_INPUT, File, local_file
from hfplug.corpus.read.formats import format_by_suffix
from hfplug.corpus.read.options import ReadOptions
from hfplug.errors import SourceError

# Each kind of store has its own word for what changes when a file does.
_VERSION_KEYS = ("ETag", "etag", "md5Hash", "blob_id", "mtime", "LastModified", "created")


@dataclass(frozen=True)
class Listing:
    files: list[File]
    ignored: tuple[str, ...] = ()
    has_splits: bool = False


def list_files(location: str, options: ReadOptions) -> Listing | None:
    """The files at `location` in order of name, or None if there is nothing by that name."""
    if location == STANDARD_INPUT:
        return Listing([File("standard input", STANDARD_INPUT, is_pipe=True)])
    try:
        found = _list_remote(location) if "://" in location else _list_local(location)
    except FileNotFoundError:
        return None
    except (OSError, ImportError, ValueError) as error:
        raise SourceError(f"{location} cannot be listed: {error}") from None
    if found is None:
        return None
    files, is_folder = found
    files.sort(key=lambda file: file.name)
    if not files:
        raise SourceError(
            f"The folder {location} has no files."
            if is_folder
            else f"No file matches {location}. Check the pattern; ** matches subfolders."
        )
    return _choose_in_folder(location, files, options) if is_folder else Listing(files)


def _list_local(location: str) -> tuple[list[File], bool] | None:
    location = os.path.expanduser(location)
    is_folder = os.path.isdir(location)
    if not is_folder and os.path.exists(location):
        return [local_file(location)], False
    if not is_folder and not glob.has_magic(location):
        return None
    pattern = os.path.join(glob.escape(location), "**") if is_folder else location
    names = glob.glob(pattern, recursive=True)
    names = [name for name in names if not os.path.isdir(name)]
    # A run whose output lies inside its source must find the same files when it resumes.
    return list(map(local_file, without_output(names) or names)), is_folder


def _list_remote(url: str) -> tuple[list[File], bool]:
    import fsspec

    filesystem, path = fsspec.url_to_fs(url)
    is_folder = False
    if "*" in path or (glob.has_magic(path) and not url.startswith("http")):
        details = filesystem.glob(path, detail=True)
    elif (detail := filesystem.info(path))["type"] == "directory":
        is_folder = True
        details = filesystem.find(path, detail=True)
        details = {name: d for name, d in details.items() if "/." not in name[len(path) - 1 :]}
    else:
        details = {path: detail}
    files = [
        _remote_file(filesystem, *item) for item in details.items() if item[1]["type"] == "file"
    ]
    return files, is_folder


def _remote_file(filesystem: Any, path: str, detail: dict[str, Any]) -> File:
    version = next((str(detail[key]) for key in _VERSION_KEYS if detail.get(key)), "")
    name, size = filesystem.unstrip_protocol(path), detail["size"] or 0
    has_ranges = not name.startswith(("http://", "https://")) or _serves_ranges(filesystem, path)
    return File(name, path, size, version, filesystem, has_ranges=has_ranges)


def _serves_ranges(filesystem: Any, url: str) -> bool:
    try:
        with filesystem.open(url, cache_type="none") as stream:
            stream.seek(1)
            return len(stream.read(1)) == 1
    except ValueError:
        return False


def _choose_in_folder(folder: str, files: list[File], options: ReadOptions) -> Listing:
    by_path = {file.path.replace(os.sep, "/"): file for file in files}
    root = min((path.rpartition("/")[0] for path in by_path), key=len)
    if f"{root}/dataset_dict.json" in by_path:
        splits = choose_splits(
            folder, _load(by_path[f"{root}/dataset_dict.json"])["splits"], options
        )
        saved = [file for split in splits for file in _saved_files(f"{root}/{split}", by_path)]
        return Listing(saved, has_splits=True)
    if f"{root}/state.json" in by_path and f"{root}/dataset_info.json" in by_path:
        return Listing(_saved_files(root, by_path))
    data = [file for file in files if format_by_suffix(file)]
    if options.input_format == "text" or not data:
        return Listing(files)
    return Listing(data, tuple(file.name for file in files if not format_by_suffix(file)))


def _saved_files(folder: str, by_path: dict[str, File]) -> list[File]:
    """The Arrow files of a `save_to_disk` folder."""
    try:
        entries = _load(by_path[f"{folder}/state.json"])["_data_files"]
        return [by_path[f"{folder}/{entry['filename']}"] for entry in entries]
    except KeyError as error:
        raise SourceError(f"The saved dataset lacks {error}. Copy or save it again.") from None


def _load(file: File) -> Any:
    with file.open() as stream:
        try:
            return json.load(stream)
        except ValueError as error:
            raise SourceError(f"{file.name} is damaged ({error}). Save it again.") from None


def choose_splits(name: str, splits: list[str], options: ReadOptions) -> list[str]:
    if options.split is None:
        return splits
    if options.split not in splits:
        raise SourceError(
            f"{name} has no split {options.split!r}. Choose with --split: {', '.join(splits)}."
        )
    return [options.split]
