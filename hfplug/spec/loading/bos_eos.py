"""`add_bos_token` and `add_eos_token`, which transformers 4 follows and 5 drops on loading."""

from contextlib import suppress
from dataclasses import replace

from hfplug.engine.layout import FIRST
from hfplug.errors import UnsupportedError
from hfplug.spec import installed
from hfplug.spec.document import Json, with_head
from hfplug.spec.post_processors import read_template
from hfplug.spec.source import Source
from hfplug.spec.vocabulary import read_vocabulary

# The classes that write their own post-processor, and their default for `add_bos_token`.
_ADDS_BOS = {
    "CodeLlamaTokenizer": True,
    "CohereTokenizer": True,
    "GemmaTokenizer": True,
    "GPTNeoXTokenizer": False,
    "LlamaTokenizer": True,
}


def with_bos_and_eos(
    source: Source, head: Json, class_name: str, settings: Json, named: dict[str, str]
) -> Source:
    """With the post-processor that the installed transformers would write, if that adds others."""
    if class_name not in _ADDS_BOS:
        return source

    def added(name: str, default: bool) -> list[str]:
        return [named[name]] if settings.get(f"add_{name}", default) and named.get(name) else []

    before, after = added("bos_token", _ADDS_BOS[class_name]), added("eos_token", False)
    if _adds(head.get("post_processor"), before, after) or not installed.has_transformers_4():
        return source
    processor = _template_processing(before, after, read_vocabulary(source).ids)
    text = with_head(source.text, {"post_processor": processor})
    return replace(source, text=text, file_digest="")


def _adds(processor: Json | None, before: list[str], after: list[str]) -> bool:
    with suppress(UnsupportedError):
        template = read_template(processor, paired=False, add_special_tokens=True)
        tokens = [special.token for special in template.specials]
        return tokens == before + after and template.slots.index(FIRST) == len(before)
    return False


def _template_processing(before: list[str], after: list[str], ids: dict[str, int]) -> Json:
    def around(sequence: str, type_id: int) -> list[Json]:
        pieces = [{"SpecialToken": {"id": token, "type_id": type_id}} for token in before + after]
        pieces.insert(len(before), {"Sequence": {"id": sequence, "type_id": type_id}})
        return pieces

    return {
        "type": "TemplateProcessing",
        "single": around("A", 0),
        "pair": around("A", 0) + around("B", 1),
        "special_tokens": {
            token: {"id": token, "ids": [ids[token]], "tokens": [token]} for token in before + after
        },
    }
