"""Write the corpus `natural`: running text from Debian's packages, with no paragraph repeated.

    python -m benchmarks.make_natural natural.parquet --short-rows paragraphs.parquet

It holds dictionaries, Bibles and commentaries, sayings, manuals and the stories of games, in
English and in translation. It needs Debian 12, and `apt-get update` run once. Nothing is installed.
"""

import argparse
import gettext
import gzip
import html
import random
import re
import subprocess
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import MB

SHORTEST_PARAGRAPH = 30  # characters; shorter ones are mostly headings and labels
DOCUMENT_CHARACTERS = (500, 8000)

Reader = Callable[[Path], Iterable[str]]


def without_tags(markup: str, breaks: str) -> list[str]:
    """The text between the tags named in `breaks`."""
    parts = re.split(rf"</?(?:{breaks})\b[^>]*>", markup)
    return [html.unescape(re.sub(r"<[^>]*>", "", part)) for part in parts]


def read_dictionary(path: Path) -> list[str]:
    text = gzip.decompress(path.read_bytes()).decode(errors="ignore")
    return re.split(r"\n\s*\n|\n(?=\S)", re.sub(r"\[1913 Webster\]|[{}]", "", text))


def read_sword_module(path: Path) -> Iterator[str]:
    """A SWORD Bible or commentary is a series of zlib streams of XML."""
    data = path.read_bytes()
    while (start := data.find(b"\x78\x9c")) >= 0:
        stream = zlib.decompressobj()
        markup = stream.decompress(data[start:]).decode(errors="ignore")
        yield from without_tags(markup, "p|div|milestone|chapter|title|note|lb|br")
        data = stream.unused_data


def read_fortunes(path: Path) -> list[str]:
    text = path.read_text("utf-8", errors="ignore")
    return re.sub(r"\x1b\[[\d;]*m", "", text).split("\n%\n")


def read_page(path: Path) -> list[str]:
    return without_tags(path.read_text("utf-8"), r"p|div|li|td|h\d|pre|title")


def read_translations(path: Path) -> list[str]:
    """The English messages of a gettext catalog, and then their translations."""
    with path.open("rb") as file:
        catalog = gettext.GNUTranslations(file)._catalog
    messages = [key for key in catalog if key and isinstance(key, str)]
    return [key.rpartition("\x04")[2] for key in messages] + [catalog[key] for key in messages]


def named(prefix: str, names: str) -> list[str]:
    return [prefix + name for name in names.split()]


# Packages, the files in them, and what reads those.
SOURCES: list[tuple[list[str], str, Reader]] = [
    (named("dict-", "gcide wn foldoc"), "*.dict.dz", read_dictionary),
    (
        named("sword-", "text-kjv text-web text-sparv comm-mhcc comm-tdavid"),
        "*.?zz",
        read_sword_module,
    ),
    (["fortunes", *named("fortunes-", "de es it ru zh")], "*.u8", read_fortunes),
    (["debian-handbook"], "*.html", read_page),
    (
        named("libreoffice-help-", "en-us de es fr it ja ko nl pl pt-br ru zh-cn"),
        "*.html",
        read_page,
    ),
    (named("wesnoth-1.16-", "httt utbs nr trow thot ei l dw did"), "*.mo", read_translations),
    (["cataclysm-dda-data"], "*.mo", read_translations),
]


def unpack(package: str, folder: str) -> None:
    subprocess.run(["apt-get", "download", "-qq", package], cwd=folder, check=True)
    subprocess.run(["dpkg", "-x", next(Path(folder).glob("*.deb")), folder], check=True)


def unseen(paragraphs: Iterable[str], seen: set[str]) -> Iterator[str]:
    for paragraph in paragraphs:
        text = " ".join(paragraph.split())
        if len(text) >= SHORTEST_PARAGRAPH and text not in seen:
            seen.add(text)
            yield text


def documents_of(paragraphs: Iterable[str], chance: random.Random) -> Iterator[str]:
    """Runs of consecutive paragraphs, of mixed lengths."""
    run, room = [], chance.randint(*DOCUMENT_CHARACTERS)
    for paragraph in paragraphs:
        run.append(paragraph)
        room -= len(paragraph)
        if room <= 0:
            yield "\n\n".join(run)
            run, room = [], chance.randint(*DOCUMENT_CHARACTERS)
    if run:
        yield "\n\n".join(run)


def package_paragraphs(package: str, pattern: str, read: Reader) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        unpack(package, folder)
        for path in sorted(Path(folder).rglob(pattern)):
            if path.is_file():
                yield from read(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--short-rows", type=Path, help="also write it with a paragraph a row")
    options = parser.parse_args()
    chance, seen, documents = random.Random(0), set(), []
    for packages, pattern, read in SOURCES:
        for package in packages:
            paragraphs = unseen(package_paragraphs(package, pattern, read), seen)
            found = list(documents_of(paragraphs, chance))
            print(f"{package}: {sum(len(text.encode()) for text in found) / MB:.1f} MB", flush=True)
            documents += found
    save(documents, chance, options.output)
    if options.short_rows:
        save(
            [part for text in documents for part in text.split("\n\n")], chance, options.short_rows
        )


def save(documents: list[str], chance: random.Random, output: Path) -> None:
    chance.shuffle(documents)
    texts = pa.array(documents)
    pq.write_table(pa.table({"text": texts}), output, row_group_size=1000)
    print(f"{len(texts):,} documents, {texts.nbytes / MB:.0f} MB")


if __name__ == "__main__":
    main()
