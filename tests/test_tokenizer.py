import copy
import json
import pickle
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

import hfplug
from hfplug.errors import FallbackWarning, TokenizerFileError, UnsupportedError
from hfplug.tokenizer import core_of, tokenizer_of
from tests.references import (
    HUB,
    auto_tokenizer,
    load,
    reference,
    reference_ids,
    tokenizer_path,
)

TEXTS = ["Hello, wörld!", "", "  12345 tokens\n", "東京 🙂<|endoftext|>[SEP]"]


@pytest.mark.parametrize("special", [True, False])
@pytest.mark.parametrize("name", ["gpt2", "bert"])
def test_every_method_gives_the_reference_ids(name, special, library_texts):
    tok = load(name)
    texts = [*TEXTS, "".join(library_texts)[:20_000]]
    expected = reference_ids(name, texts, special)
    assert tok.backend == "native"
    assert [tok.encode(text, special) for text in texts] == expected
    assert [tok.count(text, special) for text in texts] == list(map(len, expected))
    assert tok.encode_batch(texts, special).to_pylist() == expected
    assert tok.count_batch(texts, special).tolist() == list(map(len, expected))


@pytest.mark.parametrize("texts", [[], [""], TEXTS])
def test_result_types_do_not_depend_on_the_texts(gpt2, texts):
    assert gpt2.encode_batch(texts).type == pa.list_(pa.int32())
    assert gpt2.count_batch(texts).dtype == np.int64
    assert len(gpt2.encode_batch(texts)) == len(gpt2.count_batch(texts)) == len(texts)


@given(text=st.text())
def test_decode_undoes_encode(gpt2, text):
    assert gpt2.decode(gpt2.encode(text), skip_special_tokens=False) == text


def test_decode_takes_any_row_of_ids(bert):
    row = bert.encode_batch(["hello world"])[0]
    for ids in (row, row.values, row.as_py(), np.array(row.as_py()), tuple(row.as_py())):
        assert bert.decode(ids) == "hello world"
    assert bert.decode(row, skip_special_tokens=False) == "[CLS] hello world [SEP]"
    with pytest.raises(TypeError, match="one row"):
        bert.decode(bert.encode_batch(["hello"]))


def test_decode_batch_takes_any_rows_of_ids(bert):
    import datasets

    texts = ["hello world", "good day"]
    rows = bert.encode_batch(texts)
    column = datasets.Dataset.from_dict({"ids": rows})["ids"]
    table = np.array(rows.to_pylist())
    for given_rows in (rows, pa.chunked_array([rows]), column, table, list(table), iter(rows)):
        assert bert.decode_batch(given_rows) == texts
    assert bert.decode_batch(rows, skip_special_tokens=False)[0] == "[CLS] hello world [SEP]"
    assert bert.decode_batch([]) == []
    with pytest.raises(TypeError, match="rows of"):
        bert.decode_batch([1, 2])


def test_the_vocabulary(gpt2, bert):
    assert (gpt2.vocab_size, gpt2.eos_token_id) == (reference("gpt2").get_vocab_size(), 50256)
    assert bert.eos_token_id is None
    for token in ("Ġthe", "<|endoftext|>", " the"):
        assert gpt2.token_to_id(token) == reference("gpt2").token_to_id(token)
    for id in (0, np.int32(262), 50256, 50257):
        assert gpt2.id_to_token(id) == reference("gpt2").id_to_token(int(id))
    assert gpt2.id_to_token(-1) is None


@pytest.mark.parametrize("container", [list, pa.array])
def test_nulls_may_be_empty_texts(bert, container):
    texts = container(["a", None])
    assert bert.encode_batch(texts, nulls="empty").to_pylist() == reference_ids("bert", ["a", ""])
    assert bert.count_batch(texts, nulls="empty").tolist() == [3, 2]
    for method in (bert.encode_batch, bert.count_batch):
        with pytest.raises(ValueError, match='null in row 1.*nulls="empty"'):
            method(texts)
        with pytest.raises(ValueError, match="nulls must be"):
            method(texts, nulls="skip")


def test_a_byte_order_mark_is_ignored(tmp_path):
    (tmp_path / "t.json").write_text(tokenizer_path("bert").read_text("utf-8"), "utf-8-sig")
    assert hfplug.Tokenizer.from_file(tmp_path / "t.json").encode("Hello") == [101, 7592, 102]


def test_a_saved_folder_keeps_its_settings(tmp_path):
    original = auto_tokenizer("smollm2")
    original.save_pretrained(tmp_path)
    tok = hfplug.Tokenizer.from_pretrained(tmp_path)
    assert tok.encode_batch(TEXTS).to_pylist() == original(TEXTS)["input_ids"]
    assert tok._core.config["chat_template"] == original.chat_template
    assert tok._core.eos_id() == original.eos_token_id


def test_a_live_tokenizer_is_copied_as_it_is_and_left_alone():
    live = copy.deepcopy(reference("bert"))
    live.add_tokens(["wörld!"])
    expected = [row.ids for row in live.encode_batch(TEXTS)]
    live.enable_truncation(3)
    live.enable_padding(length=40)
    tok = hfplug.Tokenizer.from_hf(live)
    live.add_tokens(["12345"])
    assert tok.encode_batch(TEXTS).to_pylist() == expected
    assert live.truncation["max_length"] == 3


def test_split_special_tokens_is_followed():
    live = copy.deepcopy(auto_tokenizer("bert"))
    live.split_special_tokens = True
    assert hfplug.Tokenizer.from_hf(live).encode("a [SEP]") == live.encode("a [SEP]")


def test_stored_padding_and_truncation_are_not_applied(tmp_path):
    stored = copy.deepcopy(reference("bert"))
    stored.enable_truncation(3)
    stored.enable_padding(length=40)
    stored.save(str(tmp_path / "t.json"))
    tok = hfplug.Tokenizer.from_file(tmp_path / "t.json")
    assert tok.encode_batch(TEXTS).to_pylist() == reference_ids("bert", TEXTS)


def test_any_kind_of_tokenizer_is_accepted(bert):
    path = tokenizer_path("bert")
    for kind in (bert, HUB["bert"], path, str(path), reference("bert"), auto_tokenizer("bert")):
        assert tokenizer_of(core_of(kind)).encode("Hello") == [101, 7592, 102]
    with pytest.raises(TypeError, match="but got dict"):
        core_of({})


def test_save_writes_a_file_that_tokenizers_loads(bert, tmp_path):
    bert.save(tmp_path)
    saved = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    assert saved.to_str() == reference("bert").to_str()


def test_save_makes_a_folder_of_a_path_that_ends_with_a_slash(bert, tmp_path):
    bert.save(f"{tmp_path}/new/")
    assert (tmp_path / "new" / "tokenizer.json").read_bytes() == tokenizer_path("bert").read_bytes()


def test_copies_encode_alike_and_use_leaves_the_pickle_alone():
    tok = hfplug.Tokenizer.from_file(tokenizer_path("bert"), workers=1)
    before = pickle.dumps(tok)
    assert tok.decode(tok.encode("hello")) == "hello"
    assert pickle.dumps(tok) == before
    for twin in (pickle.loads(before), copy.deepcopy(tok)):
        assert twin.encode_batch(TEXTS).to_pylist() == reference_ids("bert", TEXTS)
        assert twin._core.workers == 1


def test_end_of_text(gpt2, bert):
    assert gpt2._core.eos_id() == 50256
    assert bert._core.eos_id("[SEP]") == bert._core.eos_id(102) == 102
    with pytest.raises(ValueError, match=r"Pass it as eos_token=.*\[SEP\]"):
        bert._core.eos_id()
    for truth in (False, True, np.False_):
        with pytest.raises(TypeError, match="takes a token or its id"):
            bert._core.eos_id(truth)
    for unknown in ("</s>", -1, 10**6):
        with pytest.raises(ValueError, match="not in the vocabulary"):
            bert._core.eos_id(unknown)


def test_end_of_text_has_the_id_in_force_and_not_the_one_written(tmp_path):
    described = json.loads(tokenizer_path("bert").read_bytes())
    described["added_tokens"].append(
        described["added_tokens"][0] | {"content": "</s>", "id": 99999}
    )
    (tmp_path / "t.json").write_text(json.dumps(described))
    tok = hfplug.Tokenizer.from_file(tmp_path / "t.json")
    assert tok._core.eos_id() == reference("bert").get_vocab_size()


def test_an_uncovered_pipeline_falls_back_unless_strict():
    live = copy.deepcopy(reference("bert"))
    live.pre_tokenizer = tokenizers.pre_tokenizers.UnicodeScripts()
    with pytest.raises(UnsupportedError, match="UnicodeScripts"):
        hfplug.Tokenizer.from_hf(live, strict=True)
    with pytest.warns(FallbackWarning, match="UnicodeScripts") as caught:
        tok = hfplug.Tokenizer.from_hf(live)
        assert tok.encode_batch(TEXTS).to_pylist() == [row.ids for row in live.encode_batch(TEXTS)]
    assert (tok.backend, len(caught)) == ("tokenizers", 1)


def test_a_missing_tokenizer_is_named(tmp_path):
    for loader in (hfplug.Tokenizer.from_file, hfplug.Tokenizer.from_pretrained):
        with pytest.raises(FileNotFoundError, match="no tokenizer at .*gone.json"):
            loader(str(tmp_path / "gone.json"))
    with pytest.raises(FileNotFoundError, match="has no tokenizer.json.*from_hf"):
        hfplug.Tokenizer.from_pretrained(tmp_path)
    with pytest.raises(FileNotFoundError, match="no file or folder.*Check the name"):
        hfplug.Tokenizer.from_pretrained("not/a/hub/name")


@pytest.mark.parametrize("text", [b"", b'{"version": "1.0", "mod', b"[]", b"{}", b"\xff\x00"])
def test_a_damaged_file_is_named(tmp_path, text):
    (tmp_path / "bad.json").write_bytes(text)
    with pytest.raises(TokenizerFileError, match="bad.json"):
        hfplug.Tokenizer.from_file(tmp_path / "bad.json")


def test_a_version_2_file_is_named(tmp_path):
    described = json.loads(tokenizer_path("bert").read_bytes()) | {"version": "2.0"}
    (tmp_path / "new.json").write_text(json.dumps(described))
    with pytest.raises(TokenizerFileError, match=r"new.json.*2\.0"):
        hfplug.Tokenizer.from_file(tmp_path / "new.json")


def test_encoding_imports_no_heavy_library():
    script = (
        "import sys, hfplug\n"
        "hfplug.Tokenizer.from_file(sys.argv[1]).encode_batch(['a'])\n"
        "print(sorted({'datasets', 'pandas', 'transformers'} & set(sys.modules)))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, tokenizer_path("bert")])
    assert output.strip() == b"[]"


def test_the_errors_are_at_hand_before_anything_else_is_used():
    code = "import hfplug; hfplug.errors.FallbackWarning"
    subprocess.run([sys.executable, "-c", code], check=True)
