"""What a folder of shards was made from, and what each shard holds."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from hfplug.corpus.names import INDEX, MANIFEST, SPILLS, VERSION
from hfplug.corpus.plan.plan import digest_of
from hfplug.corpus.write.formats.files import Checksum
from hfplug.corpus.write.storage import Storage

POOL = "tails"  # the id of a shard whose blocks are made of the other shards' tails
# What a shard counts as its sources are read, and as its files are written.
_READ_COUNTS = ("bytes", "nulls", "skipped", "too_short", "too_long", "unlabeled", "dropped")
_WRITTEN_COUNTS = ("documents", "tokens", "blocks")
_COUNTS = (*_WRITTEN_COUNTS, *_READ_COUNTS, *(f"validation_{name}" for name in _WRITTEN_COUNTS))
_PLAIN_FIELDS = ("merged_shards", "repeats_eos", "wide_spills", "closed", "version")
_ENCODER = json.JSONEncoder(default=vars)
_MIXED = ("documents", "tokens", "epochs")


@dataclass
class PartInfo:
    """What a shard took from one source."""

    source: int  # its place in the manifest's `sources`
    documents: int = 0
    tokens: int = 0
    bytes: int = 0
    text: str = ""  # a checksum, by which a source that has moved is recognised


@dataclass
class ShardInfo:
    """The counts and checksums of one shard, or of the merged file. As JSON, it is a receipt."""

    id: str = ""  # from the plan; for a stream, a checksum of the shard's text
    text: str = ""  # that checksum
    documents: int = 0
    tokens: int = 0
    blocks: int = 0
    bytes: int = 0
    nulls: int = 0
    skipped: int = 0
    too_short: int = 0
    too_long: int = 0
    unlabeled: int = 0
    dropped: int = 0  # ids that are in no file, which `tokens` leaves out
    validation_documents: int = 0  # among the `documents`
    validation_tokens: int = 0
    validation_blocks: int = 0
    messages: list[str] = field(default_factory=list)
    parts: list[PartInfo] = field(default_factory=list)
    files: dict[str, Checksum] = field(default_factory=dict)  # that a trainer reads
    index: dict[str, Checksum] = field(default_factory=dict)
    spills: dict[str, Checksum] = field(default_factory=dict)  # in place of those, until a shuffle

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "ShardInfo":
        def files(key: str, folder: str = "") -> dict[str, Checksum]:
            # Whatever a manifest says, no name leads out of its folder.
            named = saved.get(key, {}).items()
            return {folder + Path(name).name: Checksum(**each) for name, each in named}

        return replace(
            cls(**saved),
            parts=[PartInfo(**part) for part in saved.get("parts", ())],
            files=files("files"),
            index=files("index", f"{INDEX}/"),
            spills=files("spills", f"{SPILLS}/"),
        )

    @classmethod
    def read_for(cls, spilled: Sequence["ShardInfo"]) -> "ShardInfo":
        """A shuffled shard, yet unwritten, that keeps on record what was read for these."""
        return cls(
            "".join(shard.id for shard in spilled),
            "".join(shard.text for shard in spilled),
            messages=[message for shard in spilled for message in shard.messages],
            parts=[part for shard in spilled for part in shard.parts],
            **totals_of(spilled, _READ_COUNTS),
        )

    def counts_of(self, *, held_out: bool) -> tuple[int, int, int]:
        """The documents, tokens and blocks of one split."""
        held = self.validation_documents, self.validation_tokens, self.validation_blocks
        rest = self.documents - held[0], self.tokens - held[1], self.blocks - held[2]
        return held if held_out else rest

    @property
    def all_files(self) -> dict[str, Checksum]:
        return self.files | self.index | self.spills


def totals_of(shards: Sequence[ShardInfo], names: Iterable[str] = _COUNTS) -> dict[str, Any]:
    return {name: sum(getattr(shard, name) for shard in shards) for name in names}


def to_json(value: Any) -> bytes:
    return _ENCODER.encode(value).encode()


def _as_lines(manifest: dict[str, Any]) -> bytes:
    """JSON with a line for each key, source and shard. `indent=` would be ten times as slow."""

    def entry(key: str, value: Any) -> bytes:
        if isinstance(value, list) and value:
            return b'  "%s": [\n    %s\n  ]' % (key.encode(), b",\n    ".join(map(to_json, value)))
        return b'  "%s": %s' % (key.encode(), to_json(value))

    return b"{\n%s\n}\n" % b",\n".join(map(entry, manifest, manifest.values()))


@dataclass(frozen=True)
class Increment:
    """The shards of the first run, or of one update. Each is planned and shuffled on its own."""

    first: int  # the ordinal of its first shard, and the number of its first task
    shards: int | None  # None until a stream has ended
    tasks: int | None  # one for each shard, except in a mix
    pooled: bool  # whether one more shard follows, with the blocks that the others' tails make
    first_source: int
    sources: int
    dataset: str = ""  # what the ids of its shards derive from
    cuts: str | None = None  # a digest of where its plan cuts
    kept_types: str = ""
    moved: bool = False  # whether a source has been recognised by its text

    @property
    def ordinals(self) -> range:
        """Without the shard of pooled tails."""
        return range(self.first, self.first + (self.shards or 0))

    @property
    def task_numbers(self) -> range:
        return range(self.first, self.first + (self.tasks or 0))

    @property
    def source_numbers(self) -> range:
        return range(self.first_source, self.first_source + self.sources)

    @property
    def stop(self) -> int:
        return self.ordinals.stop + self.pooled


@dataclass(frozen=True)
class Manifest:
    tokenizer: dict[str, Any]
    options: dict[str, Any]
    sizing: dict[str, int]
    sources: list[dict[str, Any]] = field(default_factory=list)
    increments: list[Increment] = field(default_factory=list)
    shards: list[ShardInfo] = field(default_factory=list)  # of the finished increments
    merged: ShardInfo | None = None
    merged_shards: int = 0  # how many of the shards it holds
    repeats_eos: bool = False  # whether a chat that ends with the end-of-text id gets another
    wide_spills: bool = False  # whether a spill has 4 bytes an id, however small the vocabulary
    closed: str = ""  # why no shard can be added or written again
    version: int = field(default=VERSION, compare=False)  # of the file that this was read from

    @property
    def is_shuffled(self) -> bool:
        return "shuffle" in self.options

    @property
    def is_mix(self) -> bool:
        return "max_epochs" in self.options

    @property
    def pools_tails(self) -> bool:
        return "block_size" in self.options and "return_labels" not in self.options

    @property
    def is_complete(self) -> bool:
        return self.is_finished(self.increments[-1])

    @property
    def totals(self) -> dict[str, int]:
        return totals_of(self.shards)

    def is_finished(self, increment: Increment) -> bool:
        return increment.shards is not None and increment.stop <= len(self.shards)

    def difference(self, earlier: "Manifest") -> str | None:
        """How the settings of `earlier` differ, in words."""
        if self.tokenizer["digest"] != earlier.tokenizer["digest"]:
            return f"another tokenizer ({earlier.tokenizer['name']})"
        if change := _changed(self.options, earlier.options):
            return f"other options ({change})"
        if change := _changed(self.sizing, earlier.sizing):
            return f"another plan ({change})"
        return None

    def source_totals(self) -> tuple[list[dict[str, Any]], dict[str, dict[str, Any]]]:
        """The sources with their totals, and the sums for each folder, glob or URL as given."""
        if self.is_mix:  # it knows them from its start
            return self.sources, {s["name"]: {key: s[key] for key in _MIXED} for s in self.sources}
        if any(shard.documents and not shard.parts for shard in self.shards if shard.bytes):
            return self.sources, {}  # they were not recorded
        totals = [Counter(documents=0, tokens=0, bytes=0) for _ in self.sources]
        for part in (part for shard in self.shards for part in shard.parts):
            totals[part.source].update(
                documents=part.documents, tokens=part.tokens, bytes=part.bytes
            )
        sums: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for source, own in zip(self.sources, totals, strict=True):
            sums[source.get("origin", source["name"])].update(own)
        sources = [source | own for source, own in zip(self.sources, totals, strict=True)]
        return sources, {origin: dict(own) for origin, own in sums.items()}

    def save(self, storage: Storage) -> None:
        last, (sources, by_source) = self.increments[-1], self.source_totals()
        plan = {
            "shards": None if last.shards is None else last.stop,
            "digest": digest_of([increment.cuts for increment in self.increments]),
        }
        saved: dict[str, Any] = {"version": VERSION, "complete": self.is_complete, **self.totals}
        saved |= {name: value for name, value in vars(self).items() if name != "version"}
        saved |= {"sources": sources, "by_source": by_source, "plan": saved.pop("sizing") | plan}
        storage.write(MANIFEST, _as_lines(saved))

    @classmethod
    def load(cls, storage: Storage) -> "Manifest | None":
        """None if there is none. Raises ValueError with the cause if it cannot be used."""
        if (data := storage.read([MANIFEST]).get(MANIFEST)) is None:
            return None
        try:
            saved = json.loads(data)
            if saved["version"] in range(1, VERSION):
                from hfplug.migrations.manifests import upgraded_layout

                saved = upgraded_layout(saved)
            elif saved["version"] != VERSION:
                raise ValueError(
                    f"its version is {saved['version']!r}, and this hfplug reads up to {VERSION}"
                )
            return cls(
                saved["tokenizer"],
                saved["options"],
                {key: saved["plan"][key] for key in ("target_bytes", "min_shards", "max_shards")},
                saved["sources"],
                [Increment(**increment) for increment in saved["increments"]],
                [ShardInfo.from_dict(shard) for shard in saved["shards"]],
                saved["merged"] and ShardInfo.from_dict(saved["merged"]),
                **{key: saved[key] for key in _PLAIN_FIELDS},
            )
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"it is damaged: {error!r}") from None


def _changed(now: dict[str, Any], before: dict[str, Any]) -> str | None:
    for key in now | before:
        if before.get(key) != now.get(key):
            old, new = (repr(side[key]) if key in side else "the default" for side in (before, now))
            return f"{key} was {old} and is now {new}"
    return None
