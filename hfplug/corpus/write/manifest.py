"""What a folder of shards was made from, and what each shard holds."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from hfplug.corpus.write.formats.files import Checksum

VERSION = 2  # of the manifest and of the bytes of the files that it describes


@dataclass
class ShardInfo:
    """The counts and checksums of one shard, or of the merged file."""

    id: str = ""  # from the plan; for a stream, a checksum of the shard's text
    documents: int = 0
    tokens: int = 0
    bytes: int = 0
    nulls: int = 0
    skipped: int = 0
    messages: list[str] = field(default_factory=list)
    files: dict[str, Checksum] = field(default_factory=dict)

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "ShardInfo":
        files = {Path(name).name: Checksum(**each) for name, each in saved["files"].items()}
        return replace(cls(**saved), files=files)

    def is_in(self, folder: Path, *, by_size: bool = False) -> bool:
        return all(
            each.matches(folder / name, by_size=by_size) for name, each in self.files.items()
        )


def totals_of(records: list[ShardInfo]) -> dict[str, Any]:
    names = ("documents", "tokens", "bytes", "nulls", "skipped")
    return {name: sum(getattr(record, name) for record in records) for name in names}


@dataclass(frozen=True)
class Job:
    """Everything that decides the output. Runs share a folder only if their jobs agree."""

    tokenizer: dict[str, Any]
    options: dict[str, Any]
    sources: list[dict[str, str]]
    plan: dict[str, Any]

    def difference(self, earlier: "Job") -> str | None:
        """How `earlier` differs, in words. The names by which things were given do not count."""
        if self.tokenizer["digest"] != earlier.tokenizer["digest"]:
            return f"another tokenizer ({earlier.tokenizer['name']})"
        # Version 1 had no such option, and its shards go with those of any compression.
        compression = {"compression": self.options["compression"]}
        if change := _changed(self.options, compression | earlier.options):
            return f"other options ({change})"
        ours, theirs = ({s["identity"]: s["name"] for s in job.sources} for job in (self, earlier))
        for one, other, what in [
            (ours, theirs, "is new or has changed"),
            (theirs, ours, "is gone"),
        ]:
            if name := next((one[key] for key in one if key not in other), None):
                return f"other sources ({name} {what})"
        if [s["identity"] for s in self.sources] != [s["identity"] for s in earlier.sources]:
            return "the same sources in another order"
        if change := _changed(self.plan, earlier.plan):
            return f"another plan ({change})"
        return None


def _changed(now: dict[str, Any], before: dict[str, Any]) -> str | None:
    for key in now | before:
        if before.get(key) != now.get(key):
            old, new = (repr(side[key]) if key in side else "the default" for side in (before, now))
            return f"{key} was {old} and is now {new}"
    return None


@dataclass
class Manifest:
    """`shards` stays empty until all of them are written."""

    job: Job
    shards: list[ShardInfo] = field(default_factory=list)
    merged: ShardInfo | None = None

    def to_dict(self) -> dict[str, Any]:
        return {
            "version": VERSION,
            "complete": bool(self.shards),
            **totals_of(self.shards),
            **asdict(self.job),
            "shards": [asdict(shard) for shard in self.shards],
            "merged": self.merged and asdict(self.merged),
        }

    @classmethod
    def load(cls, path: Path) -> "Manifest":
        """Raises ValueError with the cause if the file cannot be used."""
        try:
            saved = json.loads(path.read_bytes())
            if saved["version"] not in (1, VERSION):
                raise ValueError(f"its version is {saved['version']!r}, not 1 or {VERSION}")
            job = Job(saved["tokenizer"], saved["options"], saved["sources"], saved["plan"])
            shards = [ShardInfo.from_dict(shard) for shard in saved["shards"]]
            return cls(job, shards, saved["merged"] and ShardInfo.from_dict(saved["merged"]))
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"it is damaged: {error!r}") from None
