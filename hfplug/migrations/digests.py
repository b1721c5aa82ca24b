"""The digests that earlier releases gave a tokenizer, which their output folders hold."""

from dataclasses import replace

from hfplug.core import Core
from hfplug.spec.loading.stored import load_files


def earlier_digests(core: Core) -> set[str]:
    """They did not follow `legacy`, `src_lang` and the like, and encoded chats as plain text.

    So the ids under such a digest may differ from `core`'s: a finished folder stays finished, but
    no shard may be added to an unfinished one.
    """
    source = load_files(core.location)[0] if core.location else core.source
    return {replace(source, fill_token="").digest}
