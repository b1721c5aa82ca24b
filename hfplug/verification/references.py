"""The libraries whose ids hfplug's are compared with."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import NamedTuple

from hfplug.core import Core
from hfplug.spec.tiktoken.encoding import TiktokenSource


class Reference(NamedTuple):
    name: str
    encode: Callable[[list[str], bool], list[list[int]]]  # texts, and whether to add special tokens


def reference_of(core: Core) -> Reference:
    """The library that defines the right ids."""
    if isinstance(source := core.source, TiktokenSource):
        return Reference("tiktoken", lambda texts, _: source.expected_ids(texts))

    def encode(texts: list[str], add_special_tokens: bool) -> list[list[int]]:
        rows = core.reference.encode_batch_fast(texts, add_special_tokens=add_special_tokens)
        return [row.ids for row in rows]

    return Reference("tokenizers", encode)


def auto_tokenizer_of(core: Core) -> Reference | None:
    """What AutoTokenizer makes of the same folder or hub model, if transformers is installed."""
    if core.location is None or not find_spec("transformers"):
        return None
    tokenizer = core.location.auto_tokenizer()

    def encode(texts: list[str], add_special_tokens: bool) -> list[list[int]]:
        return list(
            tokenizer(texts, add_special_tokens=add_special_tokens, verbose=False).input_ids
        )

    encode([""], True)  # some classes take more than a text
    return Reference("AutoTokenizer", encode)
