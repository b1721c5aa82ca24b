"""The stage between reading and encoding: from a part's records to the texts to tokenize."""

from collections.abc import Iterator

from hfplug.chat import ChatOptions
from hfplug.core import Core
from hfplug.corpus.progress import Advance
from hfplug.corpus.read import DocumentBatch, Part
from hfplug.corpus.read.storage.files import ignore

__all__ = ["DocumentBatch", "read_documents"]


def read_documents(
    part: Part,
    core: Core,
    advance: Advance = ignore,
    *,
    whole: bool = False,
    chat: ChatOptions | None = None,
) -> Iterator[DocumentBatch]:
    """The documents in order. A long text file comes in pieces, unless it is wanted `whole`."""
    return part.read(core, advance, whole=whole, chat=chat)
