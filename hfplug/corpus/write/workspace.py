"""Where a run's files are written, and how they take their final names."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from hfplug.corpus.names import RECEIPTS
from hfplug.corpus.write.manifest import ShardInfo


@dataclass(frozen=True)
class Workspace:
    """One run's way into the output folder. It is sent to each worker.

    Every file starts in `scratch` and is renamed into place. Taking the scratch folder away
    therefore shuts out any worker that has outlived its run.
    """

    folder: Path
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
        self.write_json(f"{RECEIPTS}/{ordinal}", asdict(shard), durable=False)

    def receipt(self, ordinal: int) -> ShardInfo | None:
        try:
            return ShardInfo.from_dict(
                json.loads((self.folder / RECEIPTS / str(ordinal)).read_text())
            )
        except (FileNotFoundError, ValueError):
            return None

    def write_json(self, name: str, value: Any, *, durable: bool = True) -> None:
        with self.staging() as staging:
            with (staging / "json").open("w") as file:
                file.write(json.dumps(value, indent=2) + "\n")
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            os.replace(staging / "json", self.folder / name)
