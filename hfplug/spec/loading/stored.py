"""Locate a saved tokenizer, on disk or on the hub."""

import codecs
import os
from pathlib import Path

from hfplug.spec.loading.config import Config, stored_config

TOKENIZER_FILE = "tokenizer.json"


def locate(name: str | Path, revision: str | None, token: str | bool | None) -> tuple[Path, Config]:
    """The tokenizer.json and the settings that a file, a folder or a hub name stands for."""
    path = Path(name).expanduser()
    if path.is_dir():
        if not (path / TOKENIZER_FILE).is_file():
            raise _no_tokenizer_file(path)
        files = {file.name: file for file in path.iterdir() if file.is_file()}
        return path / TOKENIZER_FILE, stored_config(files.get)
    if path.exists() or _is_path(name):
        return path, {}
    return _on_hub(str(name), revision, token)


def read_tokenizer_file(path: Path) -> bytes:
    try:
        return path.read_bytes().removeprefix(codecs.BOM_UTF8)
    except FileNotFoundError:
        raise FileNotFoundError(
            f"There is no tokenizer at {path}. Pass the path of a {TOKENIZER_FILE}, or give "
            "Tokenizer.from_pretrained a folder or a hub name such as 'openai-community/gpt2'."
        ) from None


def _is_path(name: str | Path) -> bool:
    """Whether `name` cannot be meant as a hub name, so that the hub need not be asked."""
    if not isinstance(name, str):
        return True
    return os.path.isabs(name) or name.startswith((".", "~")) or name.endswith(".json")


def _no_tokenizer_file(name: str | Path) -> FileNotFoundError:
    return FileNotFoundError(f"{name} has no {TOKENIZER_FILE}. {_older_format_advice(name)}")


def _older_format_advice(name: str | Path) -> str:
    return (
        "If it holds a tokenizer in an older format, load it with "
        f"Tokenizer.from_hf(transformers.AutoTokenizer.from_pretrained({str(name)!r}))."
    )


def _on_hub(repo: str, revision: str | None, token: str | bool | None) -> tuple[Path, Config]:
    from huggingface_hub import errors, hf_hub_download

    try:
        path = Path(hf_hub_download(repo, TOKENIZER_FILE, revision=revision, token=token))
    except errors.RemoteEntryNotFoundError:
        raise _no_tokenizer_file(repo) from None
    except (errors.HfHubHTTPError, errors.HFValidationError, errors.EntryNotFoundError) as error:
        raise FileNotFoundError(
            f"{repo!r} is no file or folder, and the hub did not give its {TOKENIZER_FILE}. Check "
            "the name and the revision, and pass token= for a private or gated model. "
            f"{_older_format_advice(repo)}\n{error}"
        ) from None

    def find(file: str) -> Path | None:
        # Asked for by commit, the files belong together, and cached ones need no request.
        try:
            return Path(hf_hub_download(repo, file, revision=path.parent.name, token=token))
        except errors.EntryNotFoundError:
            return None

    return path, stored_config(find)
