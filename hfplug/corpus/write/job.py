"""Describe a run for the manifest."""

from dataclasses import asdict

from hfplug.chat import rendering_settings
from hfplug.corpus.plan.plan import Plan, Sizing, digest_of
from hfplug.corpus.plan.ranges import chosen_options
from hfplug.corpus.read import Corpus
from hfplug.corpus.write.encoder import DocumentEncoder
from hfplug.corpus.write.manifest import Job
from hfplug.corpus.write.options import OutputOptions
from hfplug.corpus.write.shard_writer import ShardWriter


def describe_job(
    corpus: Corpus,
    asked: OutputOptions,
    encoder: DocumentEncoder,
    writer: ShardWriter,
    sizing: Sizing,
    plan: Plan | None,
) -> Job:
    core, files = encoder.core, writer.options
    has_template = bool(core.config.get("chat_template"))
    optional = {
        "keep": list(asked.keep),
        "return_labels": encoder.labels,
        "block_size": files.block_size,
        "validation": encoder.validation,
    }
    options = {
        "format": writer.format,
        "id_bytes": files.id_bytes,
        "compression": files.compression,
        "add_special_tokens": encoder.add_special_tokens,
        "eos_id": encoder.eos_id,
        "chat_template": digest_of(rendering_settings(core)) if has_template else None,
        **{name: value for name, value in optional.items() if value},
        **({"shuffle": True, "seed": int(asked.seed or 0)} if asked.shuffle else {}),
        **(chosen_options(corpus.parts[0]) if corpus.parts else {}),
    }
    return Job(
        {"name": files.tokenizer_name, "digest": core.source.digest, "size": files.id_limit},
        options,
        [{"name": part.name, "identity": part.identity} for part in corpus.parts],
        asdict(sizing) | {"shards": plan and len(plan.shards), "digest": plan and cuts_of(plan)},
    )


def cuts_of(plan: Plan) -> str:
    """A digest of where the plan cuts, whatever its sources or the plan itself are called."""
    return digest_of([[(r.start, r.stop) for r in shard.ranges] for shard in plan.shards])
