"""The core that encodes a translation model's labels, which carry another language's token."""

from typing import Any

from hfplug.core import Core
from hfplug.spec.loading.live import describe


def target_core_of(tok: Any, core: Core) -> Core | None:
    """None if labels are encoded as `core`, which was made of `tok`, encodes the inputs."""
    if core.location and core.source.class_settings.keys() & {"src_lang", "tgt_lang"}:
        tok = core.location.auto_tokenizer()
    if not hasattr(tok, "_switch_to_target_mode"):
        return None
    from hfplug.integrations.transformers.internals import in_target_mode

    target = Core(*in_target_mode(tok, describe), core.workers)
    return target.with_splitting(core.source.split_special_tokens)
