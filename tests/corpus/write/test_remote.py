"""Output from a web server, and runs with every kind of trouble at once."""

import json
import random
import threading
from contextlib import suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import hfplug
from hfplug.corpus.write.shard_writer import ShardWriter
from hfplug.errors import OutputError, SourceError
from tests.corpus.write.killing import killed_at
from tests.corpus.write.readers import contents, data_files

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")


def lines(digit):
    return "".join(json.dumps({"text": f"{digit}{n:03}"}) + "\n" for n in range(60)).encode()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server
        fault = site.fault()
        body, tag = site.body, site.tag
        if isinstance(fault, int):
            return self.send_error(fault)
        first, _, last = self.headers["Range"].removeprefix("bytes=").partition("-")
        sent = body[int(first) : int(last) + 1]
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {first}-{last}/{len(body)}")
        self.send_header("Content-Length", str(len(sent)))
        if tag:
            self.send_header("ETag", tag)
        self.end_headers()
        self.wfile.write(sent[: len(sent) // 2] if fault == "cut" else sent)

    def log_message(self, *args):
        pass


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setattr("hfplug.corpus.read.storage.retrying.FIRST_PAUSE", 0)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.body, server.tag, server.fault = lines(1), None, lambda: None
        server.url = f"http://127.0.0.1:{server.server_port}/a.jsonl"
        server.handle_error = lambda *args: None  # a killed client
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("options", [{}, {"merge": True}, {"shuffle": True}, {"world_size": 2}])
def test_a_source_without_an_identity_is_compared_by_its_text(site, tiny, tmp_path, out, options):
    run = partial(hfplug.tokenize, site.url, tiny, min_shards=3, workers=1, **options)
    assert run(out).shards > 1 and run(out).written == 0
    before = contents(out)
    site.body = site.body.replace(b"1059", b"2059")
    with pytest.raises(OutputError, match="a.jsonl has changed"):
        run(out)
    assert data_files(out).items() <= before.items()
    run(out, overwrite=True)
    assert contents(out) == contents(run(tmp_path / "new").folder) != before


@pytest.mark.parametrize("options", [{}, {"shuffle": True, "merge": True}])
def test_a_change_of_the_same_size_between_ranks_is_found(site, tiny, out, options):
    run = partial(hfplug.tokenize, site.url, tiny, out, min_shards=2, workers=1, **options)
    run(rank=0, world_size=2)
    site.body = lines(2)
    with pytest.raises(OutputError, match="a.jsonl has changed"):
        run(rank=1, world_size=2)
    assert b'"complete": false' in contents(out)["__hfplug__/manifest.json"]


def test_a_change_of_the_same_size_within_a_run_is_found(site, tiny, out, monkeypatch):
    write = ShardWriter.write

    def write_and_change(*args):
        write(*args)
        site.body = lines(2)

    monkeypatch.setattr(ShardWriter, "write", write_and_change)
    with pytest.raises(OutputError, match="a.jsonl has changed"):
        hfplug.tokenize(site.url, tiny, out, min_shards=2, workers=1)


@pytest.mark.parametrize("place", ["/a.jsonl?code=MADEUP", "/a.jsonl#t=MADEUP", "/MADEUP/a.jsonl"])
def test_no_part_of_a_url_that_may_be_secret_is_stored(site, tiny, out, place):
    site.body += b"{broken\n"
    url = site.url.removesuffix("/a.jsonl") + place
    for world_size in (2, 1):
        hfplug.tokenize(
            url, tiny, out, skip_bad=True, min_shards=3, world_size=world_size, workers=1
        )
        stored = b"".join(contents(out).values())
        assert b"a.jsonl, line" in stored and b"MADEUP" not in stored


def test_a_fresh_signature_resumes_and_none_is_stored(site, tiny, tmp_path, out):
    site.tag, site.body = '"1"', site.body + b"{broken\n"
    url = site.url.replace("//", "//me:0badc0de@") + "?id=1&X-Amz-Signature=0badc0de"
    plan = tmp_path / "plan.json"
    hfplug.plan_shards(url, min_shards=2, skip_bad=True).save(plan)
    run = partial(hfplug.tokenize, tok=tiny, output=out, plan=plan, skip_bad=True, workers=1)
    run(url, rank=1, world_size=2)
    assert b"0badc0de" not in b"".join(contents(tmp_path).values())
    assert run(url.replace("0badc0de", "f00d")).written == 1
    site.body = site.body.replace(b"1059", b"2059")
    with pytest.raises(OutputError, match="other sources") as caught:
        run(url.replace("id=1", "id=2"))
    assert "0badc0de" not in str(caught.value)


@pytest.mark.filterwarnings("ignore:Nothing was written")
@pytest.mark.parametrize("seed", range(4))
def test_foreign_files_kills_changes_and_network_faults(site, tiny, tmp_path, out, seed):
    """Whenever a folder says that it is complete, it holds one version of the source."""
    chance = random.Random(seed)
    options = {
        "format": chance.choice(["parquet", "megatron"]),
        "merge": chance.random() < 0.5,
        "shuffle": chance.random() < 0.5,
        "validation": chance.choice([0, 0.3]),
        "skip_bad": chance.random() < 0.5,
    }
    run = partial(
        hfplug.tokenize, site.url, tiny, eos_token="$", min_shards=3, workers=1, **options
    )
    versions = {}
    for digit in (1, 2):
        site.body, site.tag = lines(digit), f'"{digit}"'
        versions[site.tag] = data_files(run(tmp_path / str(digit)).folder)

    def trouble():
        if (luck := network.random()) < 0.01:
            digit = 1 + (site.tag == '"1"')
            site.body, site.tag = lines(digit), f'"{digit}"'
        return network.choice([503, 429, 500, "cut", "cut", "cut"]) if luck > 0.8 else None

    def attempt(**more):
        with suppress(OutputError, SourceError):  # any other error fails the test
            run(out, **more)

    def check():
        files = data_files(out)
        assert all(files.pop(name, None) == b"mine" for name in foreign)
        path = out / "__hfplug__/manifest.json"
        if path.exists() and (manifest := json.loads(path.read_bytes()))["complete"]:
            expected = versions[manifest["sources"][0]["identity"][-3:]]
            assert all(files[name] == expected[name] for name in files.keys() & expected)
        return files

    network, foreign = random.Random(seed), set()
    site.fault = trouble
    out.mkdir()
    names = ["tokens.ds", "tokens.bin", "tokens.parquet", "val.bin", "shard-1.bin", "notes.txt"]
    for _ in range(6):
        if not (path := out / chance.choice(names)).exists() and not _is_claimed(out):
            path.write_bytes(b"mine")
            foreign.add(path.name)
        world_size = chance.randint(1, 2)
        more = {"world_size": world_size, "rank": chance.randrange(world_size)}
        killed_at(chance.randrange(60), partial(attempt, overwrite=chance.random() < 0.5, **more))
        check()

    site.fault = lambda: None
    for name in foreign & versions[site.tag].keys():
        with pytest.raises(OutputError, match="is in the way"):
            run(out, overwrite=True)
        assert (out / name).read_bytes() == b"mine"
        (out / name).unlink()
        foreign.remove(name)
    assert run(out, overwrite=True).complete and check() == versions[site.tag]


def _is_claimed(folder):
    """Once a merge has begun, its names are hfplug's even if their files are gone."""
    with suppress(FileNotFoundError):
        manifest = json.loads((folder / "__hfplug__/manifest.json").read_bytes())
        return manifest["merged"] or (folder / "__hfplug__/receipts/merging").exists()
