"""Output folders whose manifests have version 1 or 2, and the plans of the first release."""

import json
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from hfplug.core import Core
from hfplug.corpus.names import MANIFEST, RECEIPTS
from hfplug.corpus.plan.plan import Plan, Sizing, digest_of
from hfplug.corpus.plan.ranges import cuts_of, follows, plan_corpus
from hfplug.corpus.read import Corpus, Part, redact_message, redact_url
from hfplug.corpus.write.corpus_job import CorpusJob
from hfplug.corpus.write.inventory import Inventory
from hfplug.corpus.write.job import ConflictError
from hfplug.corpus.write.manifest import Manifest, to_json
from hfplug.corpus.write.storage import Storage
from hfplug.migrations.digests import earlier_digests
from hfplug.migrations.sources import as_released, had_identity

_FIRST_RELEASE = "first_release"  # an option by which version 2 marked a folder of version 1
_TOKENS = ("bos_token", "eos_token", "pad_token", "unk_token")
_CLASS_DEFAULTS = ("<|endoftext|>", "<|padding|>")
_OTHER_LABELS = "an earlier release, whose labels followed other rules"
_OTHER_IDS = "an earlier release, which read this tokenizer's settings in another way"


def upgraded_layout(saved: dict[str, Any]) -> dict[str, Any]:
    """The manifest's JSON as version 3 has it. It keeps its own version number."""
    options, count = dict(saved["options"]), saved["plan"]["shards"] or len(saved["shards"]) or None
    is_first = options.pop(_FIRST_RELEASE, False) or saved["version"] == 1
    increment = {
        "first": 0,
        "shards": count,
        "tasks": count,
        "pooled": False,
        "first_source": 0,
        "sources": len(saved["sources"]),
        "cuts": saved["plan"]["digest"],
    }
    return saved | {
        "options": {"compression": "none"} | options,
        "sources": [source | {"name": redact_url(source["name"])} for source in saved["sources"]],
        "increments": [increment],
        "shards": [_upgraded_shard(shard, options) for shard in saved["shards"]],
        "merged_shards": len(saved["shards"]) if saved["merged"] else 0,
        "repeats_eos": is_first,
        "wide_spills": "shuffle" in options,
        "closed": "",
    }


def _upgraded_shard(shard: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    shard = shard | {"messages": list(map(redact_message, shard["messages"]))}
    if size := options.get("block_size"):
        shard["blocks"] = shard["tokens"] // size
        shard["validation_blocks"] = shard["validation_tokens"] // size
    return shard


def upgrade_receipts(storage: Storage, stored: Manifest) -> None:
    """Those of an unfinished folder. It is safe to repeat."""
    options = stored.options
    # Such shards dropped their tails, or may have other labels. They are written again.
    is_stale = "return_labels" in options or ("block_size" in options and not stored.is_shuffled)
    for name, data in storage.read(list(storage.sizes(RECEIPTS))).items():
        try:
            shard = _upgraded_shard(json.loads(data), {})
        except (ValueError, LookupError, TypeError):
            continue
        if stored.is_shuffled and "spills" not in shard:
            shard |= {"spills": shard["files"], "files": {}}
        # An empty receipt still claims the names of a stream's shards.
        storage.write(name, b"" if is_stale else to_json(shard))


def reconciled(stored: Manifest, storage: Storage, job: CorpusJob) -> tuple[Manifest, bool]:
    """`stored`, with today's value in place of each one that stands for the same thing.

    Also whether it must be saved, as it is unfinished or may hold a URL's secrets.
    """
    settings, corpus, core = job.settings, job.corpus, job.core
    [increment], is_finished = stored.increments, bool(stored.shards)
    tokenizer, options, closed = stored.tokenizer, dict(stored.options), ""
    if stored.repeats_eos:  # the first release had no choice of compression
        options["compression"] = settings.options["compression"]
    if options.get("chat_template") in _template_digests(core):
        options["chat_template"] = settings.options["chat_template"]
    if "return_labels" in options:
        options |= {key: value for key, value in settings.options.items() if key == "overflow"}
        closed = _OTHER_LABELS if is_finished else ""
    if is_finished and "chat_tokenizer" in settings.options:
        options["chat_tokenizer"], closed = settings.options["chat_tokenizer"], _OTHER_IDS
    if tokenizer["digest"] == settings.tokenizer["digest"]:
        tokenizer = settings.tokenizer | tokenizer
    elif is_finished and tokenizer["digest"] in earlier_digests(core):
        tokenizer, closed = tokenizer | {"digest": settings.tokenizer["digest"]}, _OTHER_IDS

    found = _find_sources(stored, storage, corpus)
    sources = [
        {"name": part.name, "identity": part.identity} if part else source
        for source, part in zip(stored.sources, found, strict=True)
    ]
    if increment.cuts and all(found):
        own, sizing = Corpus(tuple(filter(None, found))), Sizing(**stored.sizing)
        plan, runs = plan_corpus(own, sizing)
        if cuts_of(plan) != increment.cuts and (sized := _sized_as_first_release(own)):
            plan, runs = plan_corpus(sized, sizing)
            sources = [
                source | {"planned_size": part.size}
                for source, part in zip(sources, sized.parts, strict=True)
            ]
        # Version 1's digest covers the sources' names too, and those are known to be the same.
        cuts = cuts_of(plan) if stored.version == 1 else increment.cuts
        increment = replace(increment, dataset=plan.dataset, cuts=cuts)
        if not (is_finished or settings.difference(replace(stored, options=options))):
            _require_same_chats(Inventory(storage, stored), runs, job)
    increment = replace(increment, pooled=stored.pools_tails and not is_finished)
    manifest = replace(
        stored,
        tokenizer=tokenizer,
        options=options,
        sources=sources,
        increments=[increment],
        closed=closed,
    )
    has_urls = any("://" in source["name"] for source in sources)
    return manifest, has_urls or not stored.is_complete


def _require_same_chats(inventory: Inventory, runs: list[tuple[Part, ...]], job: CorpusJob) -> None:
    """The releases rendered some chats in another way, and recorded only the size of the text."""
    for ordinal, shard in inventory.receipts(range(len(runs))).items():
        size = 0
        for _, batch in job.encoder.read(tuple(enumerate(runs[ordinal])), lambda amount: None):
            if len(batch.texts) and not batch.templated:
                return
            size += batch.texts.nbytes
        if size != shard.bytes:
            raise ConflictError("an earlier release, which rendered these chats in another way")


def _find_sources(stored: Manifest, storage: Storage, corpus: Corpus) -> list[Part | None]:
    path = storage.location(MANIFEST)
    written = path.stat().st_mtime if isinstance(path, Path) else float("inf")
    by_identity = {part.identity: part for part in corpus.parts}
    by_name = {redact_url(part.name): part for part in corpus.parts}
    found = []
    for source in stored.sources:
        part = by_identity.get(source["identity"]) or by_name.get(source["name"])
        is_same = part and had_identity(part, source["identity"], stored.version, written)
        found.append(part if is_same else None)
    return found


def _template_digests(core: Core) -> set[str]:
    """Version 1 filled in other defaults for tokens that no file states, so each may differ."""
    template = core.config.get("chat_template")
    templates = [template, template.get("default")] if isinstance(template, dict) else [template]
    choices = [{None, core.config.get(name), *_CLASS_DEFAULTS} for name in _TOKENS]
    return {
        digest_of([each, {name: t for name, t in zip(_TOKENS, tokens, strict=True) if t}])
        for each in filter(None, templates)
        for tokens in product(*choices)
    }


def _sized_as_first_release(corpus: Corpus) -> Corpus | None:
    """It saw no sizes under a web server's glob, and so cut elsewhere. None if it saw these."""
    pairs = zip(corpus.parts, as_released(corpus, 1).parts, strict=True)
    sized = Corpus(tuple(replace(part, size=old.size) for part, old in pairs))
    return sized if sized.size != corpus.size else None


def sized_as_planned(corpus: Corpus, plan: Plan) -> Corpus | None:
    """The corpus that follows a plan of the first release, if there is one."""
    sized = _sized_as_first_release(corpus)
    return sized if sized and follows(sized, plan) else None
