"""Recognise the folders and plans of release 0.1.0, whose manifests have version 1."""

from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path

from hfplug.core import Core
from hfplug.corpus.names import MANIFEST
from hfplug.corpus.plan.plan import Plan, Sizing, digest_of, new_shard
from hfplug.corpus.plan.ranges import chosen_options, plan_corpus
from hfplug.corpus.read import Corpus, Part, redact_url
from hfplug.corpus.write.job import cuts_of
from hfplug.corpus.write.manifest import FIRST_RELEASE, Job, Manifest
from hfplug.migrations.sources import as_released, had_identity

_TOKENS = ("bos_token", "eos_token", "pad_token", "unk_token")
_CLASS_DEFAULTS = ("<|endoftext|>", "<|padding|>")


def upgraded(
    old: Job, job: Job, corpus: Corpus, core: Core, plan: Plan | None, folder: Path
) -> Job:
    """`old`, with `job`'s value in place of each one that stands for the same thing."""
    options = old.options | {FIRST_RELEASE: True}
    if options.get("chat_template") in _template_digests(core):
        options["chat_template"] = job.options["chat_template"]
    public = [source | {"name": redact_url(source["name"])} for source in old.sources]
    sources = [
        now if _is_unchanged(part, before["identity"], folder) else before
        for part, now, before in zip(corpus.parts, job.sources, public, strict=False)
    ]
    cuts = {"digest": job.plan["digest"]} if plan and _has_plan(old, corpus, plan) else {}
    return Job(old.tokenizer, options, sources + public[len(sources) :], old.plan | cuts)


def sized_as_planned(corpus: Corpus, sizing: Sizing, given: Plan | None, folder: Path) -> Corpus:
    """The release saw no sizes under a web server's glob. What it planned then keeps its cuts."""
    pairs = zip(corpus.parts, as_released(corpus, 1).parts, strict=True)
    sized = replace(corpus, parts=tuple(replace(part, size=old.size) for part, old in pairs))
    if sized.size == corpus.size:
        return corpus
    plan, _ = plan_corpus(sized, sizing, given.dataset if given else None)
    if given:
        return sized if given.layout() == plan.layout() else corpus
    with suppress(FileNotFoundError, ValueError):
        old = Manifest.load(folder / MANIFEST).job
        if old.plan["digest"] == cuts_of(plan) or _has_plan(old, sized, plan):
            return sized
    return corpus


def _is_unchanged(part: Part, identity: str, folder: Path) -> bool:
    return had_identity(part, identity, 1, (folder / MANIFEST).stat().st_mtime)


def _has_plan(old: Job, corpus: Corpus, plan: Plan) -> bool:
    """Version 1 took the digest over the shards' ids, and so over the sources' identities."""
    pairs = zip(old.sources, corpus.parts, strict=False)
    stored = digest_of([(source["identity"], chosen_options(part)) for source, part in pairs])
    for dataset in (stored, plan.dataset):
        shards = tuple(
            new_shard(dataset, s.ordinal, s.examples, s.tokens, s.bytes, s.ranges)
            for s in plan.shards
        )
        if digest_of(replace(plan, shards=shards).layout()) == old.plan["digest"]:
            return True
    return False


def _template_digests(core: Core) -> set[str]:
    """The release filled in other defaults for tokens that no file states, so each may differ."""
    template = core.config.get("chat_template")
    templates = [template, template.get("default")] if isinstance(template, dict) else [template]
    choices = [{None, core.config.get(name), *_CLASS_DEFAULTS} for name in _TOKENS]
    return {
        digest_of([each, {name: t for name, t in zip(_TOKENS, tokens, strict=True) if t}])
        for each in filter(None, templates)
        for tokens in product(*choices)
    }
