"""A failure to fetch a file is not its absence. The hub here is a mock on loopback."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest
from huggingface_hub import HfApi, constants, file_download, hf_hub_download, hf_hub_url

import hfplug
from hfplug.spec.loading.config import chat_templates
from hfplug.tokenizer import core_of
from tests.spec.folders import as_bytes, tiny_bpe

REPO, SETTINGS = "some/model", "tokenizer_config.json"
COMMITS = {"main": "a" * 40, "old": "b" * 40}
GUESSED_END, STATED_END = 0, 260


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, unquote(self.path.partition("?")[0])
        if path == f"/api/models/{REPO}":
            path += "/revision/main"
        route = f"(?:/api/models)?/{REPO}/(revision|resolve)/(\\w+)/?(.*)"
        if not (found := re.fullmatch(route, path)):
            return self.answer(404)
        kind, revision, name = found.groups()
        commit = COMMITS.get(revision, revision)
        files = hub.old_files if commit == COMMITS["old"] else hub.files
        if hub.faults.get(name) == "hang up" or hub.is_down:
            return None
        if hub.is_silent:
            hub.kept_waiting |= not hub.ending.wait(20)
            return None
        if hub.outage:
            return self.answer(hub.outage)
        if kind == "revision":
            listing = {"id": REPO, "siblings": [{"rfilename": file} for file in files]}
            return self.answer(200, json.dumps(listing).encode()) if hub.lists else self.answer(404)
        if name in hub.faults:
            return self.answer(hub.faults[name])
        if name not in files:
            absent = {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}
            return self.answer(404, headers={} if hub.is_mirror else absent)
        body = as_bytes(files[name])
        etag = hashlib.sha1(body).hexdigest()
        return self.answer(200, body, {"X-Repo-Commit": commit, "ETag": f'"{etag}"'})

    do_HEAD = do_GET

    def answer(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.files = {"tokenizer.json": tiny_bpe(), SETTINGS: {"eos_token": "<end>"}}
    server.old_files, server.faults, server.outage = {}, {}, None
    server.lists, server.is_mirror, server.is_down = True, False, False
    server.is_silent, server.kept_waiting, server.ending = False, False, threading.Event()
    url = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setattr(constants, "ENDPOINT", url)
    template = url + "/{repo_id}/resolve/{revision}/{filename}"
    for module in (constants, file_download):  # before 1.0, the second has its own copy
        monkeypatch.setattr(module, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
    assert hf_hub_url(REPO, SETTINGS).startswith(url) and HfApi().endpoint == url
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("time.sleep", lambda _: None)  # between the client's retries
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.ending.set()
    server.shutdown()
    server.server_close()


def end_id(**options):
    return hfplug.Tokenizer.from_pretrained(REPO, **options).eos_token_id


@pytest.mark.parametrize("lists", [True, False])
@pytest.mark.parametrize("is_mirror", [True, False])
def test_any_404_is_absence(hub, lists, is_mirror):
    hub.lists, hub.is_mirror = lists, is_mirror
    del hub.files[SETTINGS]
    assert end_id() == GUESSED_END


@pytest.mark.parametrize("lists", [True, False])
@pytest.mark.parametrize("fault", [403, 429, 500, "hang up"])
@pytest.mark.parametrize("file", [SETTINGS, "special_tokens_map.json", "chat_template.jinja"])
def test_any_other_failure_stops_the_load(hub, lists, fault, file):
    hub.lists = lists
    hub.files[file] = {}
    hub.faults[file] = fault
    with pytest.raises(OSError, match=f"Cannot fetch {file} of 'some/model'"):
        end_id()


@pytest.mark.parametrize("status", [429, 503])
def test_a_hub_that_is_down_is_no_wrong_name(hub, status):
    hub.outage = status
    with pytest.raises(ConnectionError, match="Try again"):
        end_id()


def test_the_file_list_tells_absence_from_failure(hub):
    del hub.files[SETTINGS]
    hub.faults[SETTINGS] = 403
    assert end_id() == GUESSED_END


def test_offline_the_settings_must_be_cached(hub):
    hf_hub_download(REPO, "tokenizer.json")
    hub.is_down = True
    with pytest.raises(OSError, match=f"Cannot fetch {SETTINGS}"):
        end_id()
    hub.is_down = False
    hf_hub_download(REPO, SETTINGS)
    hub.is_down = True
    assert end_id() == STATED_END


def test_offline_settings_that_are_known_to_be_absent_are_not_missed(hub):
    del hub.files[SETTINGS]
    assert end_id() == GUESSED_END
    hub.is_down = True
    assert end_id() == GUESSED_END


def test_what_has_loaded_once_loads_when_the_hub_only_gives_errors(hub):
    assert end_id() == STATED_END
    hub.outage = 503
    assert end_id() == STATED_END


def test_what_has_loaded_once_loads_when_the_hub_never_answers(hub, monkeypatch):
    assert end_id() == STATED_END
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 0.2)
    hub.is_silent = True
    assert end_id() == STATED_END
    assert not hub.kept_waiting


def test_named_templates_are_fetched_and_found_again_offline(hub):
    hub.files |= {"chat_template.jinja": "a", "additional_chat_templates/rag.jinja": "b"}
    for hub.is_down in (False, True):
        assert chat_templates(core_of(REPO).config) == {"default": "a", "rag": "b"}


def test_a_revision_and_a_subfolder(hub):
    hub.old_files = {"a/b/tokenizer.json": tiny_bpe(), f"a/b/{SETTINGS}": {"eos_token": "<plain>"}}
    assert end_id() == STATED_END
    for hub.is_down in (False, True):
        assert end_id(revision="old", subfolder="a/b/") == 261


def test_a_model_that_is_not_there_is_named(hub):
    with pytest.raises(FileNotFoundError, match="other/model has no.*Check the name"):
        hfplug.Tokenizer.from_pretrained("other/model")
    hub.faults["tokenizer.json"] = 401
    with pytest.raises(FileNotFoundError, match="no file or folder.*token="):
        end_id()
