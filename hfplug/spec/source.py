"""A tokenizer.json as it was given to us: all that is pickled, hashed or sent to a worker."""

import hashlib
import json
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from hfplug.errors import TokenizerFileError, UnsupportedError

_ADDED_TOKENS = re.compile(rb'"added_tokens"\s*:\s*(?=\[)')


@dataclass(frozen=True)
class Source:
    """The text of a tokenizer.json, and how to read it.

    `live` text was written by a running tokenizer, so its added-token ids and Unigram scores
    are the ones in force. From a file, `tokenizers` renumbers the first and rounds the second.
    With `split_special_tokens`, special tokens in the text are encoded as ordinary text.
    """

    text: bytes = field(repr=False)
    live: bool = False
    split_special_tokens: bool = False

    @classmethod
    def from_live(cls, tokenizer: Any) -> "Source":
        """Describe a `tokenizers.Tokenizer`, less the padding and truncation of its last call."""
        try:
            text = tokenizer.to_str()
        except Exception as error:  # tokenizers raises no narrower type
            raise UnsupportedError(f"a component that is written in Python ({error})") from None
        rest = text[text.index('"added_tokens":') :]
        text = '{"version":"1.0","truncation":null,"padding":null,' + rest
        if demoted := _demoted_special_ids(tokenizer):
            document = json.loads(text)
            for token in document["added_tokens"]:
                token["special"] |= token["id"] in demoted
            text = json.dumps(document, ensure_ascii=False, separators=(",", ":"))
        return cls(text.encode(), True, tokenizer.encode_special_tokens)

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(self.text)
        digest.update(bytes([self.live, self.split_special_tokens]))
        return digest.hexdigest()

    def __reduce__(self) -> tuple[Any, ...]:
        return Source, (self.text, self.live, self.split_special_tokens)

    def added_tokens(self) -> list[dict[str, Any]]:
        """The entries of "added_tokens", without the seconds that parsing the model can take."""
        if not (found := _ADDED_TOKENS.search(self.text)):
            return []
        rest = str(memoryview(self.text)[found.end() :], "utf-8")
        return list(json.JSONDecoder().raw_decode(rest)[0])

    def reference(self) -> Any:
        """A new `tokenizers.Tokenizer` that defines the right ids. It neither pads nor cuts."""
        import tokenizers

        try:
            reference = tokenizers.Tokenizer.from_buffer(self.text)
        except Exception as error:  # tokenizers raises no narrower type
            raise TokenizerFileError(f"tokenizers cannot read it: {error}") from None
        if self.live:
            reference = self._with_written_ids(reference)
        if self.live and isinstance(reference.model, tokenizers.models.Unigram):
            model = json.loads(self.text)["model"]
            pieces = [(piece, score) for piece, score in model["vocab"]]
            reference.model = tokenizers.models.Unigram(
                pieces, model["unk_id"], model["byte_fallback"]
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
        # An added token keeps the id that the model gives it while the file is read.
        numbering = {"type": "WordLevel", "vocab": written, "unk_token": ""}
        restored = reference.from_str(json.dumps(json.loads(self.text) | {"model": numbering}))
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
