"""Steps for datatrove pipelines, in place of the two of the same names in `pipeline.tokens`."""

from functools import cached_property
from typing import Any

import numpy as np
from datatrove.pipeline import tokens
from datatrove.pipeline.tokens.tokenizer import TokenizedFile
from datatrove.utils.batching import batched

from hfplug.core import Core
from hfplug.inputs import as_texts
from hfplug.tokenizer import core_of


class _Step:
    """Encodes in the task's own process, since datatrove already runs a task on each core."""

    tokenizer_name_or_path: Any

    @cached_property
    def core(self) -> Core:
        return core_of(self.tokenizer_name_or_path)


class TokensCounter(_Step, tokens.TokensCounter):  # type: ignore[misc]
    """Set each document's `metadata["token_count"]`. The arguments are datatrove's."""

    name = "📊 Counter (hfplug)"

    def run(self, data: Any, rank: int = 0, world_size: int = 1) -> Any:
        backend = self.core.backend
        added = backend.row_template.special_tokens + bool(self.count_eos_token)
        for batch in batched(data, self.batch_size):
            with self.track_time(unit="batch"):
                counts = backend.count(as_texts([document.text for document in batch])) + added
            for document, count in zip(batch, counts.tolist(), strict=True):
                document.metadata["token_count"] = count
                self.stat_update("tokens", value=count)
                yield document


class DocumentTokenizer(_Step, tokens.DocumentTokenizer):  # type: ignore[misc]
    """Write `.ds` files, shuffled or not. The arguments and the bytes are datatrove's.

    Loss masks (`save_loss_metadata`) are not supported.
    """

    name = "✍️ Writer (hfplug)"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.save_loss_metadata:
            raise ValueError("save_loss_metadata needs datatrove's own DocumentTokenizer")

    @cached_property
    def token_size(self) -> int:
        return 2 if self.core.id_limit <= 1 << 16 else 4

    def write_unshuffled(self, data: Any, filename: str) -> Any:
        backend = self.core.backend
        # As in datatrove, an end-of-text token takes the place of the tokenizer's special tokens.
        end = self.core.eos_id(self.eos_token) if self.eos_token else None
        row_template = self.core.row_template(add_special_tokens=end is None).ending_with(end)
        file = self._open(filename)
        for batch in batched(data, self.batch_size):
            with self.track_time(unit="batch"):
                rows = backend.encode(as_texts([document.text for document in batch]), row_template)
                ids = rows.ids.astype(f"<u{self.token_size}")
                file.write_bytes(ids.view(np.uint8).data, rows.bounds[1:].tolist())
            for length in np.diff(rows.bounds).tolist():
                self.stat_update("tokens", value=length)
        file.close()
        return file

    def _open(self, filename: str) -> Any:
        shuffled = bool(self.shuffle_documents or self.shuffle_chunk_size)
        return TokenizedFile(
            self.local_working_dir if shuffled and self.local_working_dir else self.output_folder,
            filename,
            save_index=self.save_index or shuffled,
            upload_block_size=self.upload_block_size,
            tokenizer_name_or_path=self.tokenizer_name_or_path,
            save_final_metadata=self.save_final_metadata,
            token_size=self.token_size,
        )
