"""Read the rows of an output folder back, in any format."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from hfplug.corpus.names import MANIFEST, SUFFIXES, own_files
from hfplug.corpus.write.formats import FORMATS
from hfplug.corpus.write.formats.base import WriterOptions
from hfplug.corpus.write.manifest import Manifest
from hfplug.errors import OutputError


class StoredRow(NamedTuple):
    """A document or a block. `ids` may be a view of a mapped file."""

    file: str
    ids: NDArray[Any]
    labels: NDArray[Any] | None


@dataclass(frozen=True)
class StoredOutput:
    folder: Path
    tokenizer_name: str
    tokenizer_digest: str
    format: str
    complete: bool
    block_size: int | None
    _options: WriterOptions
    _files: list[str]

    def rows(self) -> Iterator[StoredRow]:
        """Those for training first. In an unfinished folder, those of the shards that exist."""
        suffix = SUFFIXES[self.format][0]
        for name in self._files:
            if name.endswith(suffix):
                stem = self.folder / name.removesuffix(suffix)
                for ids, labels in FORMATS[self.format].read(stem, self._options):
                    yield StoredRow(name, ids, labels)


def open_output(path: str | os.PathLike[str]) -> StoredOutput | None:
    """None if `path` is not a folder that `tokenize` has written to."""
    folder = Path(path).expanduser()
    if not os.path.isfile(folder / MANIFEST):
        return None
    try:
        manifest = Manifest.load(folder / MANIFEST)
    except ValueError as error:
        raise OutputError(f"The manifest of {path} cannot be read: {error}.") from None
    tokenizer, options = manifest.job.tokenizer, manifest.job.options
    files = WriterOptions(
        tokenizer["name"],
        tokenizer["size"],
        options["id_bytes"],
        eos_id=options["eos_id"],
        block_size=options.get("block_size"),
        labels="return_labels" in options,
    )
    shards = [manifest.merged] if manifest.merged else manifest.shards
    names = [name for shard in shards for name in shard.files] or own_files(folder) or ()
    return StoredOutput(
        folder,
        tokenizer["name"],
        tokenizer["digest"],
        options["format"],
        bool(manifest.shards),
        files.block_size,
        files,
        sorted(names),
    )
