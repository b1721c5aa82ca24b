"""A folder's settings have the effect that they have in transformers."""

import json

import pytest
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
from transformers import AutoTokenizer

import hfplug
from hfplug.errors import TokenizerFileError
from hfplug.spec import installed
from hfplug.spec.document import FLAGS
from hfplug.spec.loading.config import chat_templates, named_tokens
from hfplug.spec.loading.files import Location
from hfplug.spec.loading.live import live_config
from hfplug.spec.loading.overrides import STANDARD_TOKENS
from hfplug.spec.loading.rebuilding import transformers_departs
from hfplug.spec.loading.stored import load
from hfplug.spec.source import Source
from hfplug.tokenizer import core_of
from tests.references import HUB, auto_tokenizer, tokenizer_path
from tests.spec.folders import END, tiny_bpe, write

pytestmark = pytest.mark.filterwarnings("ignore:transformers builds another pipeline")
newest = pytest.mark.skipif(transformers.__version__ < "5", reason="where 4 and 5 differ, 5 counts")

TOKENS = [END, "<end>", "<plain>", "<new>", "<newer>", "ab", "é!"]
TEXTS = ["", "ab 12 Éa", "".join(TOKENS), " a ".join(TOKENS), "  ".join(TOKENS) + "b"]
USUAL = {
    "model_input_names": ["input_ids", "attention_mask"],
    "model_max_length": int(1e30),
    "pad_token_type_id": 0,
    "padding_side": "right",
    "truncation_side": "right",
}


def comparable(config):
    tokens = {"special_tokens": named_tokens(config), "chat_template": chat_templates(config)}
    return USUAL | config | tokens


def assert_loads_like_transformers(folder):
    expected = AutoTokenizer.from_pretrained(folder)
    tok = hfplug.Tokenizer.from_pretrained(folder, strict=True)
    ids = expected(TEXTS)["input_ids"]
    assert tok.encode_batch(TEXTS).to_pylist() == ids
    assert core_of(tok).vocabulary.ids == expected.get_vocab()
    assert tok.decode_batch(ids) == expected.backend_tokenizer.decode_batch(ids)
    assert comparable(core_of(tok).config) == comparable(live_config(expected))
    assert hfplug.verify(hfplug.Tokenizer(core_of(tok).source), TEXTS).ok


token = st.sampled_from(TOKENS)
flags = st.fixed_dictionaries({"content": token}, optional=dict.fromkeys(FLAGS, st.booleans()))
saved_token = token | flags.map(lambda fields: fields | {"__type": "AddedToken"})
side = st.sampled_from(["left", "right"])
some_tokens = st.lists(token, max_size=3, unique=True)
stated_settings = st.fixed_dictionaries(
    {"tokenizer_class": st.sampled_from(["PreTrainedTokenizerFast", "GPT2Tokenizer"])},
    optional={
        **dict.fromkeys(["bos_token", "eos_token", "pad_token"], st.none() | saved_token),
        **dict.fromkeys(["sep_token", "image_token"], saved_token),
        **dict.fromkeys(["split_special_tokens", "add_prefix_space"], st.booleans()),
        **dict.fromkeys(["add_bos_token", "sanitize_control_tokens"], st.booleans()),
        **dict.fromkeys(["padding_side", "truncation_side"], side),
        **dict.fromkeys(["model_max_length", "max_len", "pad_token_type_id"], st.integers(1, 9)),
        "additional_special_tokens": some_tokens,
        "extra_special_tokens": some_tokens | st.dictionaries(st.just("audio_token"), token),
        "chat_template": st.just("x") | st.just([{"name": "rag", "template": "y"}]),
    },
)
other_files = st.fixed_dictionaries(
    {},
    optional={
        "special_tokens_map.json": st.fixed_dictionaries(
            {},
            optional={
                **dict.fromkeys(["eos_token", "mask_token", "image_token"], token | flags),
                "additional_special_tokens": some_tokens,
            },
        ),
        "added_tokens.json": st.sampled_from([{"<newer>": 263, "<new>": 262}, {"<end>": 260}]),
        "chat_template.jinja": st.just("a\r\nb"),
        "additional_chat_templates/tool_use.jinja": st.just("c"),
        "config.json": st.sampled_from([{"model_type": "gpt2"}, {"model_type": "falcon"}]),
    },
)


@newest
@settings(max_examples=60)
@given(stated=stated_settings, files=other_files, data=st.data())
def test_random_edits_of_the_settings(tmp_path_factory, stated, files, data):
    document = tiny_bpe()
    if data.draw(st.booleans()):
        listed = {entry["id"]: entry.copy() for entry in document["added_tokens"]}
        ids = {entry["content"]: entry.pop("id") for entry in listed.values()}
        for fields in data.draw(st.lists(flags, max_size=3)):
            listed[ids.setdefault(fields["content"], 300 - len(ids))] = fields
        stated = stated | {"added_tokens_decoder": listed}
    if direction := data.draw(st.none() | side.map(str.title)):
        stored = {"max_length": 99, "strategy": "LongestFirst", "stride": 0}
        document["truncation"] = stored | {"direction": direction}
    if direction := data.draw(st.none() | side.map(str.title)):
        stored = {"strategy": "BatchLongest", "pad_to_multiple_of": None, "pad_type_id": 1}
        document["padding"] = stored | {"direction": direction, "pad_id": 0, "pad_token": "<new>"}
    files = files | {"tokenizer.json": document, "tokenizer_config.json": stated}
    assert_loads_like_transformers(write(tmp_path_factory.mktemp("model"), files))


@pytest.mark.parametrize("name", sorted(HUB.keys() - {"mbert", "xlmr"}))
def test_hub_models_keep_their_file_and_get_the_settings_of_transformers(name):
    source, config = load(Location(HUB[name]))
    assert source == Source(tokenizer_path(name).read_bytes())
    assert transformers_departs(source) == (name == "smollm2" and transformers.__version__ >= "5")
    if transformers.__version__ >= "5":
        ours, theirs = comparable(config), comparable(live_config(auto_tokenizer(name)))
        assert ours == theirs


@newest
@pytest.mark.parametrize(
    "model_type",
    ["albert", "bart", "deberta-v2", "distilbert", "dpr", "fnet", "gemma", "gpt_neox", "xlnet"],
)
def test_class_defaults(tmp_path, model_type):
    from transformers.models.auto import tokenization_auto as auto

    name = auto.TOKENIZER_MAPPING_NAMES[model_type]
    expected = live_config(auto.tokenizer_class_from_name(name)())
    expected.pop("extra_special_tokens", None)
    for file in ({"tokenizer_class": name}, {"model_type": model_type}):
        write(tmp_path, {"tokenizer.json": tiny_bpe(), "config.json": file})
        assert comparable(core_of(tmp_path).config) == comparable(expected)


@pytest.mark.parametrize("option", ["do_lower_case", "strip_accents", "tokenize_chinese_chars"])
def test_berts_options_win_over_its_file(tmp_path, option):
    words = ["[UNK]", "[SEP]", "[PAD]", "[CLS]", "[MASK]", "e", "é", "É", "中", "中中"]
    tokenizer = Tokenizer(models.WordPiece({word: id for id, word in enumerate(words)}))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    stated = {"tokenizer_class": "BertTokenizer", option: False}
    write(tmp_path, {"tokenizer.json": tokenizer.to_str(), "tokenizer_config.json": stated})
    expected = AutoTokenizer.from_pretrained(tmp_path).encode("É 中中", add_special_tokens=False)
    assert hfplug.Tokenizer.from_pretrained(tmp_path).encode("É 中中") == expected
    assert hfplug.Tokenizer.from_file(tmp_path / "tokenizer.json").encode("É 中中") != expected


@pytest.mark.parametrize("name", ["Llama", "Gemma", "Cohere", "GPTNeoX", "GPT2"])
@pytest.mark.parametrize(
    "flags", [{}, {"add_bos_token": True}, {"add_bos_token": False, "add_eos_token": True}]
)
def test_bos_and_eos_are_added_as_by_the_installed_transformers(tmp_path, name, flags):
    stated = {"tokenizer_class": f"{name}TokenizerFast", "bos_token": "<new>", "eos_token": "<end>"}
    write(tmp_path, {"tokenizer.json": tiny_bpe(), "tokenizer_config.json": stated | flags})
    expected, core = AutoTokenizer.from_pretrained(tmp_path), core_of(tmp_path)
    assert hfplug.Tokenizer.from_pretrained(tmp_path).encode("a") == expected.encode("a")
    ours, theirs = core.reference.encode("a", "b"), expected.backend_tokenizer.encode("a", "b")
    assert (ours.ids, ours.type_ids) == (theirs.ids, theirs.type_ids)


@pytest.mark.parametrize("single", [f"{END} $A", f"$A {END}", "<end> $A"])
def test_a_template_that_the_settings_agree_with_is_kept(tmp_path, monkeypatch, single):
    monkeypatch.setattr(installed, "has_transformers_4", lambda: True)
    tokenizer = Tokenizer.from_str(json.dumps(tiny_bpe()))
    special = [(END, 0), ("<end>", 260)]
    tokenizer.post_processor = processors.TemplateProcessing(single, special_tokens=special)
    stated = {"tokenizer_class": "LlamaTokenizer", "bos_token": END}
    write(tmp_path, {"tokenizer.json": tokenizer.to_str(), "tokenizer_config.json": stated})
    assert hfplug.Tokenizer.from_pretrained(tmp_path).encode("ab") == [0, 258]
    is_kept = core_of(tmp_path).source.digest == core_of(tmp_path / "tokenizer.json").source.digest
    assert is_kept == single.startswith(END)


def test_a_token_is_added_after_a_gap_in_the_ids(tmp_path):
    document = tiny_bpe()
    document["model"]["vocab"]["<plain>"] = 500
    stated = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "<new>"}
    write(tmp_path, {"tokenizer.json": document, "tokenizer_config.json": stated})
    expected = AutoTokenizer.from_pretrained(tmp_path)(TEXTS)["input_ids"]
    assert hfplug.Tokenizer.from_pretrained(tmp_path).encode_batch(TEXTS).to_pylist() == expected


def test_a_token_that_only_becomes_special_leaves_the_digest_alone(tmp_path):
    write(
        tmp_path, {"tokenizer.json": tiny_bpe(), "tokenizer_config.json": {"eos_token": "<plain>"}}
    )
    bare, full = core_of(tmp_path / "tokenizer.json"), core_of(tmp_path)
    assert full.source.digest == bare.source.digest
    split = hfplug.tokenize_fn(tmp_path, split_special_tokens=True)({"text": ["<plain>"]})
    assert len(split["input_ids"][0]) == len("<plain>")


def test_a_versioned_file_is_taken(tmp_path):
    newer = tiny_bpe() | {"normalizer": {"type": "Lowercase"}}
    stated = {"tokenizer_class": "PreTrainedTokenizerFast"}
    files = {"tokenizer.4.0.0.json": newer, "tokenizer.42.0.0.json": tiny_bpe()}
    files["tokenizer_config.json"] = stated | {"fast_tokenizer_files": list(files)}
    write(tmp_path, files | {"tokenizer.json": tiny_bpe()})
    expected = AutoTokenizer.from_pretrained(tmp_path).encode("AB")
    assert hfplug.Tokenizer.from_pretrained(tmp_path).encode("AB") == expected == [258]


def test_a_subfolder(tmp_path):
    write(
        tmp_path / "a/b",
        {"tokenizer.json": tiny_bpe(), "tokenizer_config.json": {"eos_token": "<end>"}},
    )
    assert hfplug.Tokenizer.from_pretrained(tmp_path, subfolder="a/b").eos_token_id == 260
    with pytest.raises(FileNotFoundError, match="gone has no tokenizer.json"):
        hfplug.Tokenizer.from_pretrained(tmp_path, subfolder="gone")


@pytest.mark.parametrize(
    "file", ["tokenizer.json", "tokenizer_config.json", "added_tokens.json", "chat_template.jinja"]
)
def test_a_git_lfs_pointer_is_named(tmp_path, file):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 5\n"
    write(tmp_path, {"tokenizer.json": tiny_bpe()} | {file: pointer})
    with pytest.raises(TokenizerFileError, match=f"{file} is a Git LFS pointer.*git lfs pull"):
        hfplug.Tokenizer.from_pretrained(tmp_path)


@pytest.mark.parametrize(
    ("file", "content", "named"),
    [
        ("tokenizer_config.json", "{", "tokenizer_config.json is damaged"),
        ("special_tokens_map.json", "[1]", "special_tokens_map.json is damaged"),
        ("tokenizer_config.json", {"added_tokens_decoder": {"1": {}}}, "settings.*damaged"),
        ("tokenizer.json", "{", "tokenizer.json.*not valid JSON"),
        ("tokenizer.json", {}, "tokenizer.json.*lacks the field 'model'"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, file, content, named):
    write(tmp_path, {"tokenizer.json": tiny_bpe()} | {file: content})
    with pytest.raises(TokenizerFileError, match=named):
        hfplug.Tokenizer.from_pretrained(tmp_path)


def test_settings_with_a_byte_order_mark_are_read(tmp_path):
    stated = json.dumps(dict.fromkeys(STANDARD_TOKENS, "<end>")).encode("utf-8-sig")
    write(tmp_path, {"tokenizer.json": tiny_bpe(), "tokenizer_config.json": stated})
    assert hfplug.Tokenizer.from_pretrained(tmp_path).eos_token_id == 260


@pytest.mark.parametrize(
    ("file", "advice"), [("tokenizer_config.json", "its folder"), ("m.model", "as tokenizer.model")]
)
def test_one_file_that_is_no_tokenizer_json_is_explained(tmp_path, file, advice):
    write(tmp_path, {file: "{}"})
    with pytest.raises(TokenizerFileError, match=advice):
        hfplug.Tokenizer.from_pretrained(tmp_path / file)
