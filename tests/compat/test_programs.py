"""A program written against a release keeps working. Later releases may only add."""

import builtins
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import hfplug
from tests.compat import cases, surface

READING_DEFAULTS = {
    "column": "text",
    "group_by": None,
    "input_format": None,
    "lines": False,
    "separator": None,
    "delimiter": None,
    "no_quotes": False,
    "field": None,
    "encoding": "utf-8",
    "split": None,
    "subset": None,
    "skip_bad": False,
}
# Defaults that lost users' data. CHANGELOG.md tells how to get the old ones.
CHANGED_DEFAULTS = {("pack_fn", "remainder"): "'pad'"}


def released(name):
    return json.loads((cases.V1 / "api" / f"{name}.json").read_bytes())


@pytest.fixture(scope="module")
def objects(tok, tmp_path_factory):
    return surface.objects(tok, tmp_path_factory.mktemp("objects"))


def assert_takes_the_same_calls(name, old, new):
    old = [[key, kind, CHANGED_DEFAULTS.get((name, key), default)] for key, kind, default in old]
    required = {key for key, _, default in old if default == "required"}  # may gain a default
    new = [[key, kind, "required" if key in required else default] for key, kind, default in new]
    positional = [parameter for parameter in old if "POSITIONAL" in parameter[1]]
    assert new[: len(positional)] == positional, name
    assert [parameter for parameter in old if parameter not in new] == [], name
    added = [parameter for parameter in new if parameter not in old]
    assert [p for p in added if p[2] == "required" and not p[1].startswith("VAR_")] == [], name


@pytest.mark.parametrize("kind", released("members"))
def test_attributes_and_parameters_remain(kind, objects):
    for name, old in released("members")[kind].items():
        member = getattr(objects[kind], name)
        if old is not None:
            assert_takes_the_same_calls(name, old, surface.parameters(member))


def test_a_star_import_gives_every_name():
    assert set(released("members")["hfplug"]) <= set(hfplug.__all__)


@pytest.mark.parametrize(
    ("kind", "name"), [("tokenizer", "Tokenizer"), ("plan", "Plan"), ("set_bpe", "SetBPE")]
)
def test_results_are_of_the_public_classes(kind, name, objects):
    assert isinstance(objects[kind], getattr(hfplug, name))


@pytest.mark.parametrize(("kind", "fields"), released("tuples").items())
def test_tuples_unpack_as_before(kind, fields, objects):
    assert list(objects[kind]) == [getattr(objects[kind], field) for field in fields]


@pytest.mark.parametrize(("name", "base"), released("errors").items())
def test_errors_are_caught_as_before(name, base):
    assert issubclass(getattr(hfplug.errors, name), getattr(builtins, base))


def test_reading_options_remain(tok, corpus, tmp_path):
    quiet = {"workers": 1, "progress": False, **READING_DEFAULTS}
    assert hfplug.stats(corpus, tok, **quiet).documents == len(cases.TEXTS)
    assert hfplug.tokenize(corpus, tok, tmp_path, **quiet).documents == len(cases.TEXTS)
    assert hfplug.plan_shards(corpus, **READING_DEFAULTS) == hfplug.plan_shards(corpus)
    assert isinstance(hfplug.train_bpe(corpus, 260, **quiet), hfplug.Tokenizer)


@pytest.mark.parametrize("command", released("flags"))
def test_flags_remain(command):
    assert set(released("flags")[command]) - set(surface.flags(command)) == set()


def test_json_keys_remain(tmp_path, monkeypatch):
    shutil.copytree(cases.V1 / "tokenizer", tmp_path / "tokenizer")
    cases.write_corpus(tmp_path)
    monkeypatch.chdir(tmp_path)
    now = surface.json_keys()
    for command, keys in released("keys").items():
        assert set(keys) - set(now[command]) == set(), command


def test_the_package_runs_as_a_command(corpus, ids):
    words = ["count", corpus, "-t", cases.V1 / "tokenizer", "--json"]
    printed = subprocess.check_output([sys.executable, "-m", "hfplug", *words])
    assert json.loads(printed)["tokens"] == sum(map(len, ids))


def test_datatrove_steps_remain(ids, tmp_path):
    data = pytest.importorskip("datatrove.data")
    from hfplug.integrations.datatrove import DocumentTokenizer, TokensCounter

    path = str(cases.V1 / "tokenizer" / "tokenizer.json")
    documents = [data.Document(text, str(row)) for row, text in enumerate(cases.TEXTS)]
    counted = TokensCounter(path, count_eos_token=True).run(documents)
    assert [each.metadata["token_count"] for each in counted] == [len(row) + 1 for row in ids]

    DocumentTokenizer(str(tmp_path), path, eos_token="</s>", shuffle_documents=False).run(documents)
    (written,) = tmp_path.glob("*.ds")
    assert np.fromfile(written, "<u2").tolist() == [i for row in ids for i in [*row[1:], 1]]
