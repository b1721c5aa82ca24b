"""Before the engine stands in for an unknown release of `tokenizers`, compare the two."""

from unicodedata import ucd_3_2_0

from hfplug.arrays.flat import Texts
from hfplug.backends.native import NativeBackend
from hfplug.engine.tables import Tables
from hfplug.errors import UnsupportedError
from hfplug.spec import installed
from hfplug.spec.source import Source

_ORDINARY = " It's  1234567 WÖRDS,\r\n\n\t中文 한국어 e\u0301\u0323 ﬁ 👩‍👩‍👧 ▁x_y\0 <0x41>-------  "
_MOST_ADDED_TOKENS = 300


def check_assumptions(source: Source, tables: Tables) -> None:
    """Raise UnsupportedError if the release is unknown and gives other ids or words on a sample."""
    version = installed.checked_version()
    if version.startswith(installed.KNOWN_RELEASES) or not source.follows_tokenizers:
        return
    texts, backend, reference = _sample(source), NativeBackend(tables), source.reference()
    try:
        found = backend.align(Texts.from_strings(texts))
        expected = reference.encode_batch(texts, add_special_tokens=False)
        same = (
            found.rows.ids.tolist() == [id for row in expected for id in row.ids]
            and found.words.tolist() == [word for row in expected for word in row.word_ids]
            and backend.encode_one(b"a", backend.row_template) == reference.encode("a").ids
        )
    except Exception:  # what cannot be checked is not assumed
        same = False
    if not same:
        raise UnsupportedError(f"this pipeline as tokenizers {version} runs it")


def _sample(source: Source) -> list[str]:
    """Releases differ most in the characters that Unicode has gained, or has yet to gain."""
    recent = [chr(code) for code in range(0x10000) if ucd_3_2_0.category(chr(code)) == "Cn"]
    # Beyond the first plane, characters come in blocks, so a share of them shows a new version.
    recent += map(chr, [*range(0x10000, 0x20000, 5), *range(0x20000, 0x110000, 256)])
    added = [token["content"] for token in source.added_tokens()[-_MOST_ADDED_TOKENS:]]
    return [
        _ORDINARY,
        "".join(map(chr, range(0x250))),
        *(f"{token} a {token}b{token}  " for token in added),
        *(
            "".join(f"ª{char}1{char}. " for char in recent[start : start + 100])
            for start in range(0, len(recent), 100)
        ),
    ]
