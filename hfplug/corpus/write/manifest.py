"""What a folder of shards was made from, and what each shard holds."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from hfplug.corpus.names import MANIFEST_VERSIONS
from hfplug.corpus.read import redact_message
from hfplug.corpus.write.formats.files import Checksum

VERSION = MANIFEST_VERSIONS[-1]  # of the manifest and of the bytes of the files that it describes
# An option of the jobs that release 0.1.0 began. Their shards may differ in compression.
FIRST_RELEASE = "first_release"
_TOTALS = (
    "documents",
    "tokens",
    "bytes",
    "nulls",
    "skipped",
    "dropped",
    "validation_documents",
    "validation_tokens",
)


@dataclass
class ShardInfo:
    """The counts and checksums of one shard, or of the merged file."""

    id: str = ""  # from the plan; for a stream, a checksum of the shard's text
    text: str = ""  # that checksum, if a source has no identity
    documents: int = 0
    tokens: int = 0
    bytes: int = 0
    nulls: int = 0
    skipped: int = 0
    dropped: int = 0  # ids that did not fill a block, which `tokens` leaves out
    validation_documents: int = 0  # among the `documents`
    validation_tokens: int = 0
    messages: list[str] = field(default_factory=list)
    files: dict[str, Checksum] = field(default_factory=dict)

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "ShardInfo":
        files = {Path(name).name: Checksum(**each) for name, each in saved["files"].items()}
        shard = replace(cls(**saved), files=files)
        if "text" not in saved:  # version 1, whose messages may hold a URL's signature
            shard.messages = list(map(redact_message, shard.messages))
        return shard

    def is_in(self, folder: Path, *, by_size: bool = False) -> bool:
        return all(
            each.matches(folder / name, by_size=by_size) for name, each in self.files.items()
        )


def totals_of(shards: list[ShardInfo]) -> dict[str, Any]:
    return {name: sum(getattr(shard, name) for shard in shards) for name in _TOTALS}


@dataclass(frozen=True)
class Job:
    """Everything that decides the output. Runs share a folder only if their jobs agree."""

    tokenizer: dict[str, Any]
    options: dict[str, Any]
    sources: list[dict[str, str]]
    plan: dict[str, Any]

    @property
    def is_shuffled(self) -> bool:
        return "shuffle" in self.options

    def difference(self, earlier: "Job") -> str | None:
        """How `earlier` differs, in words. The names by which things were given do not count."""
        if self.tokenizer["digest"] != earlier.tokenizer["digest"]:
            return f"another tokenizer ({earlier.tokenizer['name']})"
        options = self.options
        if FIRST_RELEASE in earlier.options:
            options = {name: v for name, v in options.items() if name != "compression"}
            options[FIRST_RELEASE] = True
        if change := _changed(options, earlier.options):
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
    merging: bool = False  # the merged files may be in place, though they are not yet listed
    version: int = VERSION  # of the file that this was read from

    def final(self) -> list[ShardInfo]:
        """The merged or shuffled output, if it was written. To mend it takes the whole corpus."""
        return [self.merged] if self.merged else self.shards if self.job.is_shuffled else []

    def is_settled(self, folder: Path) -> bool:
        final = self.final()
        return bool(final) and all(shard.is_in(folder, by_size=True) for shard in final)

    def to_dict(self) -> dict[str, Any]:
        return {
            "version": VERSION,
            "complete": bool(self.shards),
            **totals_of(self.shards),
            **asdict(self.job),
            "shards": [asdict(shard) for shard in self.shards],
            "merged": self.merged and asdict(self.merged),
            "merging": self.merging,
        }

    @classmethod
    def load(cls, path: Path) -> "Manifest":
        """Raises ValueError with the cause if the file cannot be used."""
        try:
            saved = json.loads(path.read_bytes())
            if saved["version"] not in MANIFEST_VERSIONS:
                raise ValueError(
                    f"its version is {saved['version']!r}, and this hfplug reads up to {VERSION}"
                )
            job = Job(saved["tokenizer"], saved["options"], saved["sources"], saved["plan"])
            shards = [ShardInfo.from_dict(shard) for shard in saved["shards"]]
            merged = saved["merged"] and ShardInfo.from_dict(saved["merged"])
            return cls(job, shards, merged, saved.get("merging", False), saved["version"])
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"it is damaged: {error!r}") from None
