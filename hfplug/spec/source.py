"""A tokenizer.json as it was given to us: all that is pickled, hashed or sent to a worker."""

import hashlib
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar

from hfplug.errors import TokenizerFileError, UnsupportedError
from hfplug.pickling import reduced
from hfplug.spec import installed
from hfplug.spec.document import Json, dump, parse, parse_head, parse_without_merges, with_head


@dataclass(frozen=True)
class Source:
    """The text of a tokenizer.json, and how to read it.

    `live` text was written by a running tokenizer, so its added-token ids and Unigram scores
    are the ones in force. From a file, `tokenizers` renumbers the first and rounds the second.
    With `split_special_tokens`, special tokens in the text are encoded as ordinary text.
    `file_digest` is that of a file that differs only in which tokens are special. Their ids are
    the same, so the output folders that were written with it stay valid.
    A text that holds `fill_token` is refused: Code Llama's class would rearrange it.
    `class_settings` name the class that transformers loads the same files with, and its options.
    """

    text: bytes = field(repr=False)
    live: bool = False
    split_special_tokens: bool = False
    file_digest: str = ""
    fill_token: str = field(default="", kw_only=True)
    class_settings: Json = field(default_factory=dict, kw_only=True, compare=False, repr=False)

    follows_tokenizers: ClassVar[bool] = True  # whether `tokenizers` defines its ids

    @classmethod
    def from_live(cls, tokenizer: Any) -> "Source":
        """Describe a `tokenizers.Tokenizer`, less the padding and truncation of its last call."""
        try:
            text = tokenizer.to_str()
        except Exception as error:  # tokenizers raises no narrower type
            raise UnsupportedError(f"a component that is written in Python ({error})") from None
        rest = text[text.index('"added_tokens":') :]
        text = ('{"version":"1.0","truncation":null,"padding":null,' + rest).encode()
        if demoted := _demoted_special_ids(tokenizer):
            document = parse(text)
            for token in document["added_tokens"]:
                token["special"] |= token["id"] in demoted
            text = dump(document)
        return cls(text, True, tokenizer.encode_special_tokens)

    @cached_property
    def digest(self) -> str:
        if self.file_digest and not self.split_special_tokens and not self.fill_token:
            return self.file_digest
        digest = hashlib.sha256(self.text)
        digest.update(bytes([self.live, self.split_special_tokens]) + self.fill_token.encode())
        return digest.hexdigest()

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced(type(self), **{each.name: getattr(self, each.name) for each in fields(self)})

    def added_tokens(self) -> list[Json]:
        return list(parse_head(self.text).get("added_tokens", []))

    def without_post_processor(self) -> "Source":
        return replace(self, text=with_head(self.text, {"post_processor": None}), file_digest="")

    def bpe_document(self, needed_by: str) -> Json:
        """The document, less its merges, of what must be a BPE tokenizer."""
        document = parse_without_merges(self.text)
        if "merges" not in document["model"]:  # older files do not name the model's type
            kind = type(self.reference().model).__name__
            raise ValueError(f"{needed_by} needs a BPE tokenizer, but this one's model is {kind}.")
        return document

    def reference(self) -> Any:
        """A new `tokenizers.Tokenizer` that defines the right ids. It neither pads nor cuts."""
        import tokenizers

        installed.checked_version()
        try:
            reference = tokenizers.Tokenizer.from_buffer(self.text)
        except Exception as error:  # tokenizers raises no narrower type
            raise TokenizerFileError(f"tokenizers cannot read it: {error}") from None
        if self.live:
            reference = self._with_written_ids(reference)
        if self.live and isinstance(reference.model, tokenizers.models.Unigram):
            model = parse(self.text)["model"]
            pieces = [(piece, score) for piece, score in model["vocab"]]
            reference.model = tokenizers.models.Unigram(
                pieces, model["unk_id"], model.get("byte_fallback", False)
            )
        reference.no_padding()
        reference.no_truncation()
        reference.encode_special_tokens = self.split_special_tokens
        return reference

    def _with_written_ids(self, reference: Any) -> Any:
        """Undo the renumbering of tokens that were added before the model changed."""
        written = {token["content"]: token["id"] for token in self.added_tokens()}
        if all(reference.token_to_id(content) == id for content, id in written.items()):
            return reference
        # An added token that the model has keeps its id there, so read the file with a stand-in.
        numbering = {"type": "WordLevel", "vocab": written, "unk_token": ""}
        restored = reference.from_buffer(dump(parse_head(self.text) | {"model": numbering}))
        restored.model = reference.model
        return restored


def _demoted_special_ids(tokenizer: Any) -> list[int]:
    """A special token that is added again as a plain one is saved as plain, but stays special."""
    plain = [id for id, token in tokenizer.get_added_tokens_decoder().items() if not token.special]

    def any_special(ids: list[int]) -> bool:
        return bool(tokenizer.decode(ids, True) != tokenizer.decode(ids, False))

    if not plain or not any_special(plain):  # some decoders panic on no ids
        return []
    return [id for id in plain if any_special([id])]
