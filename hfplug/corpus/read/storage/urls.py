"""URLs as they may be shown and stored: without anything that may be a secret."""

import hashlib
import re
from urllib.parse import unquote

# A password with a bare /, ? or #, as keys often have. A colon before digits alone starts a port.
_BARE_PASSWORD = r"(?<=://)[^/?#:@\[]*:(?!:|\d*(?:[/?#]|::|$))[^@/?#]*[/?#][^@]*@"
_USER = re.compile(rf"{_BARE_PASSWORD}|(?<=://)[^/?#]*@")
# These stores put a container's name, and no secret, before the @.
_NAMES_CONTAINER = re.compile(r"(abfss?|wasbs?|az|oci)://[^/:]*@")
_QUERY = re.compile(r"\?((?:(?!::)[^#])*)")
_QUERY_VALUE = re.compile(r"(?<=[?&])[^=&/]*=(?!~[0-9a-f]{12}(?:&|::|$))(?:(?!::)[^&])*")
_WEB_FRAGMENT = re.compile(r"(?is)(https?://[^#]*)#.*")
_URL_IN_TEXT = re.compile(r"""(?<![^\s'"<>(])[^\s'"<>(]*(://|\?\w)([^\s'"<>]*[^\s'"<>.,:;)])?""")
_CHAIN = re.compile(r"::(?=\w+(?:://|::))")  # as in zip://a.txt::https://host/b.zip
# The root, the folders, the file's name, and the query or fragment.
_WEB_URL = re.compile(r"(?is)(https?://[^/?#]*)([^?#]*/)?([^/?#]*)(.*)")
_STORE_URL = re.compile(r"(?s)(.*?://[^/]*?)(/|/.*?/)?((?<=/)[^/]*?)?([?#][^/]*(?:=.*)?)?")
_NOTHING_TO_HIDE = re.compile(r"/?|/~[0-9a-f]{12}/")
_SECRET = re.compile(
    r"(.*[-_])?(sig|sign|sas|hmac|jwt|(temp|o)?auth|authorization|pass|pwd|passwd)"
    r"|.*(signature|credentials?|password|secret|(api|access|auth|secret)[-_]?key([-_]?id)?)"
    r"|(?!.*(page|next|continuation)).*token_*|hdnt[sl]|expires",
    re.IGNORECASE,
)
# What S3, Google, CloudFront, Azure, Tencent and nginx issue anew with each signature.
_BESIDE_SECRET = re.compile(
    r"(x-(amz|goog|oss|tos|obs)|q)-.*|policy|key-pair-id|keyname|googleaccessid|md5|nonce|exp"
    r"|expiry|timestamp|s(e|t|p|v|r|s|i|pr|ip|rt|dd|cid|k[a-z]+|[a-z]+oid)",
    re.IGNORECASE,
)


def without_credentials(url: str) -> str:
    """The same for each signature of one source, and different for `?id=1` and `?id=2`."""
    if not _NAMES_CONTAINER.match(url):
        url = _USER.sub("", url)
    return _QUERY.sub(lambda found: _unsigned(found[1]), url)


def _unsigned(query: str) -> str:
    fields = [(unquote(text.partition("=")[0]), text) for text in query.split("&")]
    if any(_SECRET.fullmatch(key) for key, _ in fields):
        fields = [
            f for f in fields if not (_SECRET.fullmatch(f[0]) or _BESIDE_SECRET.fullmatch(f[0]))
        ]
    return "?" + "&".join(text for _, text in fields) if fields else ""


def has_bare_password(url: str) -> bool:
    """A client would take a part of such a password for the host or the path, and show it."""
    return bool(re.search(_BARE_PASSWORD, url))


def public_url(url: str) -> str:
    """The name that an error shows: no credentials, and a digest for each other query value."""
    url = _WEB_FRAGMENT.sub(r"\1", without_credentials(url))
    return _QUERY_VALUE.sub(hide_value, url) if "://" in url and "?" in url else url


def hide_value(field: re.Match[str]) -> str:
    return f"{field[0].partition('=')[0]}=~{_digest(field[0])}"


def redact_url(url: str) -> str:
    """The name under which a source is stored: `https://host/~digest/file`.

    Any folder, query or fragment may be a secret, so only a digest of them tells sources apart.
    A local path stays as it is, and so does a name that this function gave.
    """
    return "::".join(map(_redact_link, _CHAIN.split(public_url(url)))) if "://" in url else url


def _redact_link(link: str) -> str:
    if not (found := _WEB_URL.fullmatch(link) or _STORE_URL.fullmatch(link)):
        return link
    root, folders, file, tail = found.groups("")
    if not tail and _NOTHING_TO_HIDE.fullmatch(folders):
        return link
    return f"{root}/~{_digest(f'{folders} {tail}')}/{file}"


def redact_message(message: str) -> str:
    """The message with each URL in it as it may be stored."""
    return _URL_IN_TEXT.sub(lambda found: redact_url(without_credentials(found[0])), message)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]
