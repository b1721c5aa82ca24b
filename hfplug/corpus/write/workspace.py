"""Where a run's files are written, and how they take their final names."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from hfplug.corpus.write.manifest import ShardInfo


@dataclass(frozen=True)
class Workspace:
    """One run's way into the output folder. It is sent to each worker.

    Every file starts in `scratch` and is renamed into `folder`. Taking the scratch folder away
    therefore shuts out any worker that has outlived its run. A shard's receipt, its `ShardInfo`
    as JSON, follows its files.
    """

    folder: Path
    receipts: Path
    scratch: Path

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """A folder for one attempt, which is removed with whatever was not published."""
        if not self.scratch.is_dir():
            raise FileNotFoundError(
                f"A worker cannot find {self.scratch}. The output folder must stay in place, "
                "and have the same path on every machine."
            )
        with tempfile.TemporaryDirectory(dir=self.scratch, ignore_cleanup_errors=True) as path:
            yield Path(path)

    def publish(self, staging: Path, shard: ShardInfo) -> None:
        """Readers look for the file of ids, so it appears after its index."""
        for name in reversed(shard.files):
            os.replace(staging / name, self.folder / name)

    def publish_shard(self, staging: Path, ordinal: int, shard: ShardInfo) -> None:
        self.publish(staging, shard)
        # A receipt lost in a power cut costs only its shard, so it does not wait for the disk.
        self.write_json(self.receipts / str(ordinal), asdict(shard), durable=False)

    def receipt(self, ordinal: int) -> ShardInfo | None:
        try:
            return ShardInfo.from_dict(json.loads((self.receipts / str(ordinal)).read_text()))
        except (FileNotFoundError, ValueError, LookupError, TypeError):
            return None

    def all_shards(self, count: int, listed: list[ShardInfo]) -> list[ShardInfo] | None:
        """By their receipts, or else as `listed`. None if any of their files is missing."""
        if not listed and len(list(self.receipts.glob("*"))) < count:
            return None  # the usual end of a rank, found without opening a file
        shards = []
        for ordinal in range(count):
            shard = self.receipt(ordinal) or (listed[ordinal] if listed else None)
            if shard is None or not shard.is_in(self.folder, by_size=True):
                return None
            shards.append(shard)
        return shards

    def write_json(self, path: Path, value: Any, *, durable: bool = True) -> None:
        with self.staging() as staging:
            with (staging / "json").open("w", newline="\n") as file:
                file.write(json.dumps(value, indent=2) + "\n")
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            os.replace(staging / "json", path)
