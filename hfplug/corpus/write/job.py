"""Describe a run for the manifest, and refuse one that cannot work before anything is written."""

import os
from dataclasses import asdict
from pathlib import Path

from hfplug.corpus.names import OUTPUT_NAME
from hfplug.corpus.plan.plan import Plan, Sizing, digest_of
from hfplug.corpus.plan.ranges import chosen_options
from hfplug.corpus.read import Corpus
from hfplug.corpus.read.files import FilePart
from hfplug.corpus.write.encoder import ShardEncoder
from hfplug.corpus.write.manifest import Job
from hfplug.errors import OutputError


def describe_job(corpus: Corpus, encoder: ShardEncoder, sizing: Sizing, plan: Plan | None) -> Job:
    core, files = encoder.core, encoder.options
    template = core.config.get("chat_template")
    template_tokens = {key: value for key, value in core.config.items() if key.endswith("_token")}
    options = {
        "format": encoder.format,
        "id_bytes": files.id_bytes,
        "compression": files.compression,
        "add_special_tokens": encoder.add_special_tokens,
        "eos_id": encoder.eos_id,
        "chat_template": template and digest_of([template, template_tokens]),
        **(chosen_options(corpus.parts[0]) if corpus.parts else {}),
    }
    cuts = {"shards": plan and len(plan.shards), "digest": plan and digest_of(plan.layout())}
    return Job(
        {"name": files.tokenizer_name, "digest": core.source.digest, "size": files.id_limit},
        options,
        [{"name": part.name, "identity": part.identity} for part in corpus.parts],
        asdict(sizing) | cuts,
    )


def output_path(output: str | os.PathLike[str], corpus: Corpus) -> Path:
    if "://" in os.fspath(output):
        raise OutputError(
            f"{output} is a URL. Write to a local or mounted folder, and upload that afterwards."
        )
    path = Path(output).expanduser().resolve()
    if path.exists() and not path.is_dir():
        raise OutputError(f"{output} is a file. The output is a folder.")
    for part in corpus.parts:
        if isinstance(part, FilePart) and not part.file.filesystem:
            source = Path(part.file.path).resolve()
            if source.parent == path and OUTPUT_NAME.fullmatch(source.name):
                raise OutputError(
                    f"The output would replace the source {part.name}. Choose another folder."
                )
    return path
