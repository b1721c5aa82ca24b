"""Write hfplug's Unicode tables by asking `tokenizers` about every code point.

`tokenizers` mixes several Unicode versions, and none is Python's, so it is the only source that
gives its ids. Run `python scripts/probe_unicode.py` after moving to a new release of it.
Then run it with `--older` on tokenizers 0.22.1, to write the tables that differ there.
"""

import json
import lzma
import struct
import sys
import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers

FOLDER = Path(__file__).parent.parent / "hfplug" / "tables"
CHARS = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]
EVERYTHING = "".join(CHARS)

CATEGORIES = (
    "Lu Ll Lt Lm Lo Mn Mc Me Nd Nl No Pc Pd Ps Pe Pi Pf Po Sm Sc Sk So Zs Zl Zp Cc Cf Co Cn"
)
PROPERTIES = (
    "Alphabetic Uppercase Lowercase Emoji Extended_Pictographic Arabic Armenian Bengali Bopomofo "
    "Cyrillic Devanagari Ethiopic Georgian Greek Gujarati Gurmukhi Han Hangul Hebrew Hiragana "
    "Kannada Katakana Khmer Lao Latin Malayalam Mongolian Myanmar Oriya Sinhala Tamil Telugu Thai "
    "Tibetan"
)
ACUTE, JOINER, KA, VIRAMA = "\u0301", "\u200d", "\u0915", "\u094d"


def edges(chars: Iterable[str]) -> list[int]:
    """A set of characters as the sorted points at which membership flips."""
    member = np.zeros(0x110002, bool)
    member[np.frombuffer("".join(chars).encode("utf-32-le"), np.uint32) + 1] = True
    return np.flatnonzero(member[1:] != member[:-1]).tolist()


def regex_set(pattern: str) -> list[int]:
    keep_matches = normalizers.Replace(Regex(f"(?:(?!{pattern})(?m:.)){{1,1000}}"), "")
    return edges(keep_matches.normalize_str(EVERYTHING))


def normalize_each(normalizer: normalizers.Normalizer, texts: list[str]) -> list[str]:
    """Normalize many texts in one call, kept apart by a character that nothing changes."""
    results = normalizer.normalize_str("|".join(texts)).split("|")
    if len(results) == len(texts):
        return results
    if len(texts) == 1:
        return ["|".join(results)]
    half = len(texts) // 2
    return normalize_each(normalizer, texts[:half]) + normalize_each(normalizer, texts[half:])


def changes(normalizer: normalizers.Normalizer) -> dict[str, str]:
    found = {}
    for start in range(0, len(CHARS), 4096):
        chars = CHARS[start : start + 4096]
        results = zip(chars, normalize_each(normalizer, chars), strict=True)
        found |= {char: result for char, result in results if char != result}
    return found


def bert(**options: bool) -> dict[str, str]:
    nothing = dict.fromkeys(["clean_text", "handle_chinese_chars", "lowercase"], False)
    return changes(normalizers.BertNormalizer(**nothing | options))


def split_off(splitter: pre_tokenizers.PreTokenizer) -> list[str]:
    """The characters that a pre-tokenizer does not leave in one piece when doubled."""
    pieces = splitter.pre_tokenize_str("".join(char + char for char in CHARS))
    return sorted({piece for piece, _ in pieces if len(piece) == 1})


def word_chars() -> list[str]:
    """The characters that keep a `single_word` token from matching before them."""
    tokenizer = Tokenizer(models.WordLevel({"?": 0}, "?"))
    tokenizer.add_tokens([AddedToken("<w>", single_word=True)])
    words = []
    for start in range(0, len(CHARS), 256):
        chars = CHARS[start : start + 256]
        encoding = tokenizer.encode("".join(f" <w>{char}" for char in chars))
        spans = zip(encoding.ids, encoding.offsets, strict=True)
        matched = {begin // 5 for token, (begin, _) in spans if token == 1}
        words += [char for index, char in enumerate(chars) if index not in matched]
    return words


def grapheme_probe() -> Callable[[str, list[str], int], list[str]]:
    """A way to see graphemes through `Precompiled`, which is all that uses them.

    Every first byte maps to "x". A grapheme under 6 bytes gives one x, a longer one an x for
    each character. The result tells which characters give a template that many.
    """
    units = [0] * 1024
    units[0] = 256 << 10
    for byte in set(range(1, 256)) - {ord("\n")}:
        units[256 ^ byte] = (256 ^ byte ^ 512) << 10 | 1 << 8 | byte
    units[512] = 1 << 31
    counter = normalizers.Precompiled(struct.pack("<1025I", 4096, *units) + b"x\0")

    def those_with(template: str, chars: list[str], length: int) -> list[str]:
        text = "x\n".join(template.replace("_", char) + "\n" for char in chars)
        lines = counter.normalize_str(text).split("\n")[::2]
        return [char for char, line in zip(chars, lines, strict=True) if len(line) == length]

    return those_with


def grapheme_sets() -> dict[str, list[str]]:
    those_with = grapheme_probe()
    chars = [char for char in CHARS if char not in "\0\r\n"]
    joining = those_with("a_", chars, 1)
    prepend = those_with(f"_a{ACUTE}{ACUTE}", chars, 4)
    others = sorted(set(chars) - set(prepend) - {chr(code) for code in range(0xAC00, 0xD7A4)})
    before_vowel = those_with(f"_\u1161{ACUTE}", others, 3)
    before_trail = those_with(f"_\u11a8{ACUTE}", others, 3)
    return {
        "joining": joining,
        "prepend": prepend,
        "control": [*"\0\r\n", *those_with(f"_{ACUTE}{ACUTE}", chars, 2)],
        "pictograph": those_with(f"_{JOINER}©{ACUTE}", chars, 4),
        "pictograph_extend": those_with(f"©_{JOINER}©{ACUTE}", joining, 5),
        "consonant": those_with(f"_{VIRAMA}{KA}{ACUTE}", chars, 4),
        "linker": those_with(f"{KA}_{KA}{ACUTE}", joining, 4),
        "conjunct_extend": those_with(f"{KA}{VIRAMA}_{KA}{ACUTE}", joining, 5),
        "jamo_lead": sorted(set(before_vowel) - set(before_trail)),
        "jamo_vowel": sorted(set(before_vowel) & set(before_trail)),
        "jamo_trail": sorted(set(before_trail) - set(before_vowel)),
    }


def combining_classes(decomposing: dict[str, str]) -> dict[str, int]:
    """Only the order of classes shows. Their values never change, so those are Python's."""
    chars = [char for char in CHARS if char not in decomposing and char != "|"]
    results = normalize_each(normalizers.NFD(), ["\u0345" + char for char in chars])
    marks = [char for char, result in zip(chars, results, strict=True) if result[0] == char]
    return {char: unicodedata.combining(char) for char in marks}


def compositions(decomposing: dict[str, str]) -> dict[str, str]:
    nfc = normalizers.NFC().normalize_str
    composed = [(char, parts) for char, parts in decomposing.items() if nfc(char) == char]
    return {nfc(parts[:-1]) + parts[-1]: char for char, parts in composed}


def probe() -> dict[str, dict[str, object]]:
    """The contents of each file."""
    nfd = changes(normalizers.NFD())
    cleaned = bert(clean_text=True)
    sets: dict[str, Iterable[str]] = {
        "hf:space": [char for char in CHARS if not normalizers.Strip().normalize_str(char)],
        "hf:word": word_chars(),
        "hf:numeric": split_off(pre_tokenizers.Digits(individual_digits=True)),
        "hf:punctuation": split_off(pre_tokenizers.Punctuation()),
        "hf:mark": changes(normalizers.StripAccents()),
        "bert:control": [char for char, result in cleaned.items() if not result],
        "bert:chinese": bert(handle_chinese_chars=True),
        "bert:mark": [char for char, left in bert(strip_accents=True).items() if not left],
    }
    sets |= {f"grapheme:{name}": chars for name, chars in grapheme_sets().items()}
    names = (CATEGORIES + " " + PROPERTIES).split()
    charsets: dict[str, object] = {name: edges(chars) for name, chars in sets.items()}
    charsets |= {name.lower().replace("_", ""): regex_set(rf"\p{{{name}}}") for name in names}
    # Oniguruma's \w holds a few more Latin-1 characters outside a bracket than inside one.
    charsets |= {escape: regex_set(escape) for escape in (r"\s", r"\d", r"\w", r"[\w]")}
    mappings: dict[str, object] = {
        "lowercase": changes(normalizers.Lowercase()),
        "nmt": changes(normalizers.Nmt()),
        "nfd": nfd,
        "nfkd": changes(normalizers.NFKD()),
        "combining": combining_classes(nfd),
        "compositions": compositions(nfd),
    }
    return {"charsets.json.xz": charsets, "mappings.json.xz": mappings}


def differences(probed: dict[str, dict[str, object]]) -> dict[str, object]:
    """The probed tables that are not the stored ones."""
    found = {}
    for file, tables in probed.items():
        stored = json.loads(lzma.decompress((FOLDER / file).read_bytes()))
        found |= {name: table for name, table in tables.items() if table != stored[name]}
    return found


def write(files: dict[str, dict[str, object]]) -> None:
    for name, content in files.items():
        text = json.dumps(content, ensure_ascii=False, separators=(",", ":"))
        (FOLDER / name).write_bytes(lzma.compress(text.encode()))


if __name__ == "__main__":
    write({"unicode16.json.xz": differences(probe())} if "--older" in sys.argv else probe())
