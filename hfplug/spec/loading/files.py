"""The files of a saved tokenizer, in a folder or on the hub."""

import codecs
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hfplug.errors import TokenizerFileError

TOKENIZER_FILE = "tokenizer.json"
SETTINGS_FILE = "tokenizer_config.json"
TEMPLATE_FILE = "chat_template.jinja"
TEMPLATES_FOLDER = "additional_chat_templates"


@dataclass(frozen=True)
class Location:
    """The arguments of `from_pretrained` that say where a tokenizer is."""

    name: str | Path
    revision: str | None = None
    subfolder: str = ""
    token: str | bool | None = field(default=None, repr=False)

    @property
    def is_file(self) -> bool:
        """Whether it is meant as one file, so that the hub need not be asked."""
        path, name = Path(self.name).expanduser(), self.name
        if not isinstance(name, str) or path.exists():
            return not path.is_dir()
        return os.path.isabs(name) or name.startswith((".", "~")) or name.lower().endswith(".json")

    def auto_tokenizer(self, **options: Any) -> Any:
        from transformers import AutoTokenizer

        return AutoTokenizer.from_pretrained(
            os.path.expanduser(self.name),
            revision=self.revision or "main",
            subfolder=self.subfolder,
            token=self.token,
            trust_remote_code=False,
            **options,
        )

    def __str__(self) -> str:
        return os.path.join(self.name, self.subfolder) if self.subfolder else str(self.name)


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def find(self, name: str) -> Path | None:
        """The file, or None if there is none. A link that leads nowhere is no absence."""
        file = self.path / name
        return file if file.is_file() or file.is_symlink() else None

    def templates(self) -> list[str]:
        """The files of the named chat templates."""
        files = (self.path / TEMPLATES_FOLDER).glob("*.jinja")
        return [f"{TEMPLATES_FOLDER}/{file.name}" for file in sorted(files)]


def is_lfs_pointer(head: bytes) -> bool:
    return head.startswith(b"version https://git-lfs.github.com/spec/")


def read_file(path: Path) -> bytes:
    data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    if is_lfs_pointer(data):
        raise TokenizerFileError(
            f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull` in its "
            "repository, or load the tokenizer by its hub name."
        )
    return data
