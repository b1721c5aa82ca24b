"""The inputs and calls behind the stored files. Add to them, but change none."""

import json
import os
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import datasets

import hfplug

V1 = Path(__file__).parent / "v1"

TEXTS = [
    "the cat sat on the mat",
    "a dog sat on the log",
    "",
    "Ünïcödé 東京 🙂",
    "the dog and the cat\nsat there",
    "12 cats, 345 dogs",
    "on and on and on",
    "  that is that  ",
    "the end",
]
ROWS = [{"text": text, "kind": "ab"[row % 2]} for row, text in enumerate(TEXTS)]
JSON_LINES = "".join(json.dumps(row) + "\n" for row in ROWS).encode()
CHATS = [
    [{"role": "user", "content": text}, {"role": "assistant", "content": "on"}] for text in TEXTS
]
CODES = [[0, 1, 2], [0, 1, 0], [0, 1, 2], [1, -1, 2]]
BINS = [2, 2, 3]

FORMATS = ("parquet", "megatron", "nanogpt", "datatrove")
URLS = {
    "url": "/tagged/corpus.jsonl",
    "signed": "/tagged/corpus.jsonl?X-Amz-Expires=60&X-Amz-Signature=0123abcd",
    "untagged": "/corpus.jsonl",  # has a Last-Modified header, but no ETag
}
LISTED = ("a.jsonl", "b.jsonl")  # on the index page /listed/
PLANNED = ("file", "dataset", "chat", *URLS)
SHARDS = 3


@dataclass(frozen=True)
class Folder:
    source: str
    format: str
    state: str  # "finished", "merged" or "half"

    def __str__(self):
        return f"{self.source}-{self.format}-{self.state}"


FOLDERS = [
    *(
        Folder(source, format, state)
        for source in ("file", "stream")
        for format in FORMATS
        for state in ("finished", "merged", "half")
    ),
    *(
        Folder(source, "parquet" if source == "dataset" else "nanogpt", state)
        for source in ("dataset", "chat", *URLS)
        for state in ("finished", "half")
    ),
]

# For each stored map function: its maker, and its options.
MAP_FUNCTIONS = {
    "tokenize_fn": ("tokenize_fn", {}),
    "tokenize_fn-padded": (
        "tokenize_fn",
        {
            "padding": "max_length",
            "truncation": True,
            "max_length": 8,
            "text_target": "target",
            "max_target_length": 5,
        },
    ),
    "count_fn": ("count_fn", {"output_column": "length"}),
    "pack_fn": ("pack_fn", {"block_size": 7, "remainder": "keep", "return_labels": True}),
}


def write_corpus(folder):
    path = folder / "corpus.jsonl"
    path.write_bytes(JSON_LINES)
    os.utime(path, (1_700_000_000, 1_700_000_000))
    return path


def open_source(kind, corpus, server):
    """The `source` argument, and the reading options that go with it."""
    if kind in URLS:
        return server + URLS[kind], {}
    if kind == "file":
        return str(corpus), {}
    if kind == "stream":
        return iter(TEXTS), {}
    column, values = ("messages", CHATS) if kind == "chat" else ("text", TEXTS)
    table = datasets.Dataset.from_dict({column: values}).data
    return datasets.Dataset(table, fingerprint=f"compat-{kind}"), {"column": column}


def tokenize(case, tok, output, corpus, server, **options):
    source, reading = open_source(case.source, corpus, server)
    sizing = {"target_bytes": 55} if case.source == "stream" else {"min_shards": SHARDS}
    usual = {"format": case.format, "merge": case.state == "merged", **sizing, **reading}
    return hfplug.tokenize(source, tok, output, workers=1, progress=False, **usual | options)


def plan(kind, corpus, server):
    source, reading = open_source(kind, corpus, server)
    return hfplug.plan_shards(source, min_shards=SHARDS, **reading)


def plan_from_totals():
    return hfplug.plan_shards(total_bytes=10, total_examples=7, dataset="web", target_bytes=4)


def statistics(tok):
    """One result of each kind."""
    common = {"workers": 1, "progress": False}
    return {
        "single": hfplug.stats(ROWS, tok, group_by="kind", **common),
        "comparison": hfplug.stats(TEXTS, {"bpe": tok, "greedy": tok.greedy()}, **common),
        "estimate": hfplug.stats(TEXTS * 10, tok, sample=0.5, **common),
    }


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        if self.path.rstrip("/") == "/listed":
            return self._index_page()
        asked = self.headers.get("Range")
        first, _, last = (asked or "bytes=0-").removeprefix("bytes=").partition("-")
        start = int(first)
        body = JSON_LINES[start : int(last) + 1 if last else None]
        self.send_response(206 if asked else 200)
        if asked:
            span = f"{start}-{start + len(body) - 1}/{len(JSON_LINES)}"
            self.send_header("Content-Range", f"bytes {span}")
        if self.path.startswith("/tagged/"):
            self.send_header("ETag", '"first"')
        self.send_header("Last-Modified", "Tue, 14 Nov 2023 22:13:20 GMT")
        self.send_header("Accept-Ranges", "bytes")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def _index_page(self):
        page = "".join(f'<a href="/listed/{name}">{name}</a>' for name in LISTED).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(page)))
        self.end_headers()
        return page

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *args):
        pass


@contextmanager
def serving():
    """The address of a loopback server that has the corpus at every path."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
