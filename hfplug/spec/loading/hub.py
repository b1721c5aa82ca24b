"""Fetch a tokenizer's files from the hub, and never take a failure for an absence."""

import posixpath
from functools import cached_property
from pathlib import Path

from huggingface_hub import HfApi, constants, hf_hub_download, try_to_load_from_cache

from hfplug.spec.loading.files import (
    SETTINGS_FILE,
    TEMPLATES_FOLDER,
    TOKENIZER_FILE,
    Folder,
    Location,
)


class HubFolder(Folder):
    """The first file that is fetched settles the commit, so that all of them belong together."""

    def __init__(self, location: Location) -> None:
        self._repo, self._subfolder = str(location.name), location.subfolder
        self._revision, self._token = location.revision, location.token
        self._pinned = self._offline = False
        self._listing_status: int | None = None

    def find(self, name: str) -> Path | None:
        file = self._in_repo(name)
        # Most models have these two, so offline they must be cached, or known to be absent.
        expected = name in (TOKENIZER_FILE, SETTINGS_FILE)
        cached = self._cached(file)
        if self._pinned and cached is not None:
            return Path(cached) if isinstance(cached, str) else None
        if self._offline and cached is None and not expected:
            return None
        # Even a file that is not listed is asked for: the cache then remembers that it is absent.
        try:
            path = hf_hub_download(self._repo, file, revision=self._revision, token=self._token)
        except Exception as error:  # each release of huggingface_hub has other HTTP errors
            answered = _status(error) or self._listing is not None or self._listing_status
            self._offline = not answered
            if _is_not_found(error) or self._unlisted(file):
                return None
            if self._offline and (cached is not None or not expected):
                return None
            raise self._failure(file, error) from None
        snapshot = Path(path).parents[file.count("/")]
        self._revision, self._pinned = snapshot.name, True
        self.path = snapshot / self._subfolder
        return Path(path)

    def templates(self) -> list[str]:
        if self._listing is None:
            return super().templates()
        folder = self._in_repo(TEMPLATES_FOLDER)
        return [
            f"{TEMPLATES_FOLDER}/{posixpath.basename(file)}"
            for file in sorted(self._listing)
            if posixpath.dirname(file) == folder and file.endswith(".jinja")
        ]

    def _in_repo(self, name: str) -> str:
        return posixpath.normpath(posixpath.join(self._subfolder, name))

    def _cached(self, file: str) -> object:
        """A path, a mark that the file is known to be absent, or None."""
        try:
            return try_to_load_from_cache(self._repo, file, revision=self._revision)
        except ValueError:  # no valid name, which the download will say
            return None

    def _unlisted(self, file: str) -> bool:
        return self._listing is not None and file not in self._listing

    @cached_property
    def _listing(self) -> list[str] | None:
        # `list_repo_files` takes no timeout, so it would hang where a firewall drops packets.
        api, timeout = HfApi(token=self._token), constants.HF_HUB_ETAG_TIMEOUT
        try:
            files = api.model_info(self._repo, revision=self._revision, timeout=timeout).siblings
        except Exception as error:  # offline, or a mirror that serves only files
            self._listing_status = _status(error)
            return None
        return [file.rfilename for file in files] if files else None

    def _failure(self, file: str, error: Exception) -> OSError:
        cause = error.__cause__ or error
        status = _status(error) or 0
        if not self._pinned and status not in (408, 429) and status < 500:
            return FileNotFoundError(
                f"{self._repo!r} is no file or folder, and the hub did not give its {file}. Check "
                "the name and the revision, and log in or pass token= for a private or gated "
                f"model.\n{cause}"
            )
        return ConnectionError(
            f"Cannot fetch {file} of {self._repo!r}, which may change its tokens or ids. Try again "
            f"when the hub can be reached, or load its {TOKENIZER_FILE} alone with "
            f"Tokenizer.from_file.\n{cause}"
        )


def _response(error: BaseException) -> object:
    """The hub's answer. huggingface_hub wraps most of them in the error for being offline."""
    responses = (getattr(each, "response", None) for each in (error, error.__cause__))
    return next((response for response in responses if response is not None), None)


def _status(error: BaseException) -> int | None:
    return getattr(_response(error), "status_code", None)


def _is_not_found(error: BaseException) -> bool:
    """A 404 for the file. One for its repository or revision says nothing about the file."""
    headers = getattr(_response(error), "headers", {})
    return _status(error) == 404 and headers.get("X-Error-Code", "EntryNotFound") == "EntryNotFound"
