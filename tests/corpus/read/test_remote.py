import gzip
import itertools
import pickle
import random
from pathlib import Path

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import hfplug
from hfplug.cli.main import main
from hfplug.corpus.read import open_corpus, redact_message, redact_url
from hfplug.corpus.read.storage.urls import without_credentials
from hfplug.errors import SourceError
from hfplug.migrations.sources import as_released, had_identity
from tests import references
from tests.corpus.read.writing import (
    WRITERS,
    batches,
    byte_tokenizer,
    json_lines,
    measured,
    no_pauses,
    parts_of,
    read,
    read_directly,
)

TEXTS = [f"document {index**5}" for index in range(2000)]
RECORDS = [{"text": text} for text in TEXTS]
LINES = json_lines(RECORDS)


def index(*links):
    return "".join(f'<a href="{link}">x</a>' for link in links).encode()


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("name", ["a.parquet", "a.arrow", "a.jsonl", "a.json", "a.csv", "a.csv.gz"])
def test_passing_faults_lose_and_repeat_nothing(site, name, ranges):
    content = WRITERS[name.split(".")[1]](RECORDS[:300])
    site.files[f"/{name}"] = gzip.compress(content) if name.endswith(".gz") else content
    faults = [503, None, "reset", ("cut", 100), None, 429, ("cut", 3000), None]
    turns = itertools.cycle(faults)
    site.ranges, site.fault = ranges, lambda *request: next(turns)
    target = 50_000 if "parquet" in name else 4000
    assert read_directly(f"{site.url}/{name}", target) == TEXTS[:300]


def test_reading_goes_on_from_the_same_byte(site):
    site.files["/a.jsonl"] = LINES
    site.fault = lambda *request: ("cut", 5000)
    assert read_directly(f"{site.url}/a.jsonl") == TEXTS
    assert site.sent < 1.5 * len(LINES)


@pytest.mark.parametrize("suffix", ["jsonl", "parquet", "jsonl.gz"])
@pytest.mark.parametrize(
    ("fault", "message"), [(503, "HTTP 503"), (403, "HTTP 403"), ("reset", "7 attempts")]
)
def test_a_lasting_fault_is_never_a_skipped_record(site, suffix, fault, message):
    content = WRITERS[suffix.partition(".")[0]](RECORDS[:60])
    site.files[f"/a.{suffix}"] = gzip.compress(content) if suffix.endswith("gz") else content
    (part,) = parts_of(f"{site.url}/a.{suffix}?sig=hush", skip_bad=True)
    site.fault = lambda path, start, stop: fault if start <= 100 < stop else None
    site.requests.clear()
    with pytest.raises(SourceError, match=f"{site.url}/a.{suffix} .*{message}") as raised:
        list(batches(part))
    assert "hush" not in str(raised.value)
    assert fault != 403 or len(site.requests) <= 2


def test_a_missing_file_and_a_server_that_is_not_there(site):
    with pytest.raises(SourceError, match="a.jsonl cannot be read: HTTP 404"):
        read(f"{site.url}/a.jsonl")
    site.fault, site.files["/a.jsonl"] = lambda *request: "reset", LINES
    with pytest.raises(SourceError) as raised:
        read(site.url.replace("//", "//me:hush@") + "/a.jsonl?token=hush")
    assert "hush" not in str(raised.value)


@pytest.mark.parametrize("ranges", [True, False])
def test_an_empty_file(site, ranges):
    site.files["/a.jsonl"], site.ranges = b"", ranges
    assert read(f"{site.url}/a.jsonl") == []


@pytest.mark.parametrize("location", ["/d/a.jsonl", "/d/*.jsonl", "/d/"])
def test_a_changed_file_has_another_identity_and_stops_a_reader(site, location):
    site.files = {"/d/": index("a.jsonl"), "/d/a.jsonl": LINES}
    corpus = open_corpus(site.url + location)
    assert corpus.parts[0].is_identified
    corpus.check_unchanged()
    site.modified += 5
    assert open_corpus(site.url + location).parts[0].identity != corpus.parts[0].identity
    for attempt in (corpus.check_unchanged, lambda: list(batches(*corpus.parts))):
        with pytest.raises(SourceError, match="a.jsonl changed"):
            attempt()


def test_a_file_with_no_version_can_be_divided(site):
    site.files["/a.jsonl"], site.modified = LINES, None
    corpus = open_corpus(f"{site.url}/a.jsonl")
    assert not corpus.parts[0].is_identified and len(corpus.runs(len(LINES) // 4)) == 4
    assert read(corpus, 20_000) == TEXTS


def test_a_second_download_must_start_as_the_first_did(site):
    site.files["/a.txt"], site.modified, site.ranges = LINES, None, False
    corpus = open_corpus(f"{site.url}/a.txt")

    def change(*request):
        site.files["/a.txt"], site.fault = LINES.upper(), lambda *request: None
        return "cut", 5000

    site.fault = change
    with pytest.raises(SourceError, match="a.txt changed"):
        list(batches(*corpus.parts))


@pytest.mark.filterwarnings("ignore:left out 1 file")
def test_folders_and_globs(site):
    links = [
        "../",
        "?C=N;O=D",
        "#top",
        "b%20c.jsonl",
        "./a.jsonl",
        "/d/a.jsonl",
        "sub/",
        "README.md",
    ]
    site.files = {
        "/d/": index(*links, ".hidden/", "/elsewhere.jsonl", "sub/z.jsonl"),
        "/d/sub/": index("..", "/d/", "z.jsonl"),
        "/d/README.md": b"notes",
        "/d/a.jsonl": json_lines(RECORDS[:1]),
        "/d/b%20c.jsonl": json_lines(RECORDS[1:2]),
        "/d/sub/z.jsonl": json_lines(RECORDS[2:3]),
    }
    for location in ("/d/", "/d", "/d/**/*.jsonl", "/d/?sig=1"):
        site.requests.clear()
        assert read(site.url + location) == TEXTS[:3]
    assert all(request.endswith("?sig=1") for request in site.requests)
    assert read(f"{site.url}/d/*.jsonl") == TEXTS[:2]
    assert read(f"{site.url}/d/*/z.jsonl") == TEXTS[2:3]
    site.fault = lambda path, *span: 503 if path == "/d/sub/" else None
    with pytest.raises(SourceError, match="/d/sub/ cannot be read: HTTP 503"):
        read(f"{site.url}/d/**/*.jsonl")


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
def test_dividing_json_lines_downloads_little(site, tmp_path, name):
    site.files[f"/{name}"] = content = LINES * 30
    (tmp_path / name).write_bytes(content)
    cuts = [
        [(piece.start, piece.stop) for piece in open_corpus(source).parts[0].split(30_000)]
        for source in (f"{site.url}/{name}", tmp_path / name)
    ]
    assert cuts[0] == cuts[1] and len(cuts[0]) > 50 and site.sent < len(content) // 20


@pytest.mark.parametrize(
    ("given", "public"),
    [
        ("https://me:p%40ss@h/a?id=1", "https://h/a?id=1"),
        ("https://h/a?X-Amz-Date=1&versionId=7&X-Amz-Signature=ab", "https://h/a?versionId=7"),
        ("https://h/a?AWSAccessKeyId=A&Expires=1&Signature=a%2F", "https://h/a"),
        ("https://h/a?X-Goog-Credential=a&X-Goog-Date=1&X-Goog-Signature=a", "https://h/a"),
        ("https://h/a?Policy=a&Signature=b&Key-Pair-Id=c", "https://h/a"),
        ("https://h/a?sp=r&st=2024-01-01T00:00Z&se=1&spr=https&sv=1&sr=b&sig=a", "https://h/a"),
        ("https://h/a?access_token=a&file=2&api_key=b&password=c", "https://h/a?file=2"),
        ("https://h/a?st=1&pageToken=2&design=3", "https://h/a?st=1&pageToken=2&design=3"),
        ("zip://a.txt::sftp://me:pass@h/b.zip", "zip://a.txt::sftp://h/b.zip"),
        ("hf://datasets/a/b@main/c.jsonl", "hf://datasets/a/b@main/c.jsonl"),
        ("s3://KEY:se/cr+et@box/a", "s3://box/a"),
        ("https://h:8080/a@b?tempauth=a", "https://h:8080/a@b"),
        ("zip://a::ftp://h:21::file:///a@b", "zip://a::ftp://h:21::file:///a@b"),
        ("abfs://box@account/a", "abfs://box@account/a"),
    ],
)
def test_credentials_are_no_part_of_a_name(given, public):
    assert without_credentials(given) == public


@pytest.mark.parametrize(
    "url",
    [
        "https://h/a?code={}",
        "https://h/a?{}",
        "https://h/a?to=x/{}/y",
        "https://h/s/{}/a",
        "s3://h/{}/a?version=1",
        "s3://h/a#{}",
        "zip://a::https://h/{}/b.zip",
        "simplecache::s3://h/x/{}/",
    ],
)
def test_a_stored_name_hides_a_secret_but_tells_sources_apart(url):
    first, second = (redact_url(url.format(f"hush{n}")) for n in (1, 2))
    assert first != second and "hush" not in first and redact_url(first) == first
    assert redact_message(f"{url.format('hush1')}, line 2: bad") == f"{first}, line 2: bad"


@pytest.mark.parametrize(
    "place",
    ["/a.csv?code=hush", "/a.csv#token=hush", "/s/hush/a.csv", "/s/hush", "/s/hush/*.csv", "store"],
)
def test_nothing_stored_holds_a_secret_of_a_url(site, tmp_path, capsys, place):
    content = b"n,text\n1,a\n2,b,c\n"
    site.files = {"/a.csv": content, "/s/hush/a.csv": content, "/s/hush/": index("a.csv")}
    fsspec.filesystem("memory").pipe("/box/hush/a.csv", content)
    url = "memory://box/hush" if place == "store" else site.url + place
    assert hfplug.tokenize(url, byte_tokenizer(), tmp_path / "out", skip_bad=True).skipped == 1
    hfplug.plan_shards(url).save(tmp_path / "plan.json")
    with pytest.warns(UserWarning, match="a.csv, line 3"):
        stats = measured(url, skip_bad=True)
    stats.save(tmp_path / "stats.json")
    assert main(["count", url, "-t", references.HUB["gpt2"], "--skip-bad", "--json"]) == 0
    stored = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    shown = f"{capsys.readouterr()}{stats}{stats._repr_html_()}".encode()
    assert not any(b"hush" in each for each in [*stored, shown])


def test_an_error_that_stops_the_run_names_the_folder_but_no_query_value(site):
    site.files["/d/a.jsonl"] = b"{"
    with pytest.raises(SourceError, match=r"/d/a.jsonl\?code=~\w+, line 1"):
        read(f"{site.url}/d/a.jsonl?code=hush")


@pytest.mark.parametrize("version", [1, 2])
def test_a_fresh_signature_is_the_same_source_also_for_earlier_releases(site, version):
    site.files = {"/d/a.jsonl": LINES}
    queries = ("id=1&sig=old", "id=1&sig=new", "id=2&sig=new")
    corpora = [open_corpus(f"{site.url}/d/a.jsonl?{query}") for query in queries]
    old, new, other = (corpus.parts[0] for corpus in corpora)
    assert old.identity == new.identity != other.identity and "sig" not in repr(new)
    stored = as_released(corpora[0], version).parts[0].identity
    end = {1: f"&sig=old:{len(LINES)}:", 2: f":{len(LINES)}:Tue, 14 Nov 2023 22:13:20 GMT"}
    assert stored == f"{site.url}/d/a.jsonl?id=1{end[version]}"
    assert had_identity(new, stored, version, 1.8e9)
    assert not had_identity(other, stored, version, 1.8e9)
    site.modified = 1.9e9
    assert not had_identity(*parts_of(f"{site.url}/d/a.jsonl?id=1"), stored, version, 1.8e9)


@pytest.mark.parametrize("mark", "/?#")
def test_a_password_that_is_not_escaped_stays_hidden(site, mark):
    with pytest.raises(SourceError, match="%2F") as raised:
        read(site.url.replace("//", f"//me:hush{mark}hush@") + "/a.jsonl")
    assert "hush" not in str(raised.value) and not site.requests


def test_other_ways_to_write_a_url(site):
    site.files["/a.jsonl"] = LINES
    url = site.url.replace("//", "//me:a*b@") + "/a.jsonl?sig=hush"
    assert read(url) == TEXTS and read([Path(url), Path(f"{url}2#top")]) == TEXTS
    with pytest.raises(SourceError, match="holds texts"):
        read([url])
    with pytest.raises(SourceError, match=r"No file matches h/a\.jsonl\. "):
        read("h/a.jsonl?sig=hush")


def test_a_notice_in_place_of_a_file_is_not_read(site):
    site.files = {"/a.txt": b"\n<!DOCTYPE html><p>Sign in", "/b.jsonl": LINES}
    site.content_type = "text/html"
    with pytest.raises(SourceError, match="a.txt gives a web page"):
        read(f"{site.url}/a.txt", skip_bad=True)
    assert read(f"{site.url}/b.jsonl") == TEXTS
    site.fault = lambda *request: 202
    with pytest.raises(SourceError, match="HTTP 202"):
        read(f"{site.url}/b.jsonl")


class Vague(MemoryFileSystem):
    """A store that tells no file's size, and lists by fsspec's own walk."""

    protocol = "vague"
    store, pseudo_dirs, failures = {}, [""], []
    find = fsspec.AbstractFileSystem.find

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("vague://"))

    def info(self, path, **options):
        return super().info(path) | {"size": None}

    def ls(self, path, detail=True, **options):
        if path.endswith("sub") and self.failures:
            raise self.failures.pop()
        return super().ls(path, detail)


@pytest.mark.parametrize("location", ["vague://d", "vague://d/**/*.jsonl"])
def test_a_store_loses_no_folder_and_no_file_of_unknown_size(monkeypatch, location):
    no_pauses(monkeypatch)
    fsspec.register_implementation("vague", Vague, clobber=True)
    Vague().pipe({"/d/a.jsonl": LINES, "/d/sub/b.jsonl": LINES})
    assert read("vague://d/a.jsonl") == TEXTS
    Vague.failures.append(ConnectionResetError())
    assert read(location) == TEXTS * 2 and not Vague.failures
    Vague.failures.append(PermissionError("no entry"))
    with pytest.raises(SourceError, match="no entry"):
        read(location)


class Flaky(MemoryFileSystem):
    """A store that fails now and then, and that carries its listing along as the hub's does."""

    protocol = "flaky"
    store, pseudo_dirs = {}, [""]
    chance = random.Random(0)

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("flaky://"))

    def _open(self, path, mode="rb", **options):
        if mode == "rb" and self.chance.random() < 0.3:
            raise TimeoutError
        return super()._open(path, mode, **options)

    def __reduce__(self):
        raise AssertionError("a task must not carry the store")


def test_an_output_inside_its_source_in_a_store_is_passed_over():
    fsspec.filesystem("memory").pipe("/growing/a.jsonl", LINES)
    for written in (1, 0):
        output = hfplug.tokenize("memory://growing", byte_tokenizer(), "memory://growing/out")
        assert (output.documents, output.written) == (len(TEXTS), written)


def test_another_store(monkeypatch):
    no_pauses(monkeypatch)
    fsspec.register_implementation("flaky", Flaky, clobber=True)
    for name in ("a.jsonl", "b.parquet"):
        Flaky().pipe(f"/d/{name}", WRITERS[name[2:]](RECORDS[:200]))
    corpus = pickle.loads(pickle.dumps(open_corpus("flaky://d")))
    assert read(corpus, 3000) == TEXTS[:200] * 2
    Flaky().pipe("/d/a.jsonl", json_lines(RECORDS[:200]).upper())
    with pytest.raises(SourceError, match="a.jsonl changed"):
        corpus.check_unchanged()
