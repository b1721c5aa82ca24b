"""Never delete or replace a source, or any other file that `tokenize` did not write."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pyarrow as pa
import pyarrow.parquet as pq

from hfplug.corpus.names import STATE, is_shard_name, own_files
from hfplug.corpus.read import Corpus
from hfplug.errors import OutputError


def refusal(folder: Path, cause: str) -> str:
    return (
        f"{folder} holds output from {cause}. Choose another folder, or replace that output "
        "with `overwrite=True`."
    )


def output_path(output: str | os.PathLike[str]) -> Path:
    if "://" in os.fspath(output):
        raise OutputError(
            "The output is a URL. Write to a local or mounted folder, and upload that afterwards."
        )
    path = Path(output).expanduser().resolve()
    if path.exists() and not path.is_dir():
        raise OutputError(f"{output} is a file. The output is a folder.")
    return path


def shard_files(folder: Path, held_out: bool) -> set[str]:
    """The files that look like shards, for when no manifest tells."""
    files = (path for path in folder.glob("*-*") if not path.is_dir())
    return {path.name for path in files if is_shard_name(path.name, held_out)}


def refuse_foreign(folder: Path, needed: Iterable[str], own: set[str] | None = None) -> None:
    """Stop if a file is in the way of one of the `needed` names."""
    present = {name for name in needed if os.path.lexists(folder / name)}
    if present and (foreign := present - (own or own_files(folder) or set())):
        raise OutputError(
            f"{folder / min(foreign)} is in the way of the output, and hfplug has no record of "
            "writing it. Move it, or choose another folder."
        )


def refuse_sources(folder: Path, corpus: Corpus, needed: set[str], held_out: bool) -> None:
    """Stop if a source is among the files that a run might delete or replace."""
    if not folder.exists():
        return
    own = own_files(folder)
    names = needed | (shard_files(folder, held_out) if own is None else own)
    at_risk = [folder / name for name in sorted(names.intersection(os.listdir(folder)))]
    inodes = {_inode(path) for path in at_risk} - {None}
    for part in corpus.parts:
        for path in part.local_paths:
            if _inode(path) in inodes or Path(path).resolve().is_relative_to(folder / STATE):
                raise OutputError(
                    f"The output would replace the source {part.name}. Choose another folder."
                )
        # A server or an iterator does not tell which file it reads.
        name = unquote(urlsplit(part.name).path).rpartition("/")[2] if "://" in part.name else None
        for suspect in at_risk if part.is_stream or name in names else ():
            if name in (None, suspect.name) and _holds_texts(suspect, part.options.column):
                raise OutputError(
                    f"The output would replace {suspect}, which holds texts and may be the "
                    "source. Move it, or choose another folder."
                )


def _inode(path: str | Path) -> tuple[int, int] | None:
    with suppress(FileNotFoundError):  # another rank's files come and go
        status = os.stat(path)
        return status.st_dev, status.st_ino
    return None


def _holds_texts(path: Path, column: str) -> bool:
    try:
        names = pq.read_schema(path).names if path.suffix == ".parquet" else []
    except (OSError, pa.ArrowException):
        return False
    return column.partition(".")[0] in names and "input_ids" not in names
