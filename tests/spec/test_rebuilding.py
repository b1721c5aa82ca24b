"""Where transformers builds another pipeline than a tokenizer.json describes."""

import pickle
import subprocess
import sys
import warnings

import pytest
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers
from transformers import AutoTokenizer

import hfplug
from hfplug.integrations.transformers.translation import target_core_of
from hfplug.migrations.digests import earlier_digests
from hfplug.spec import installed
from hfplug.spec.loading import rebuilding
from hfplug.tokenizer import chat_core_of, core_of, tokenizer_of
from tests.spec.folders import tiny_bpe, write

newest = pytest.mark.skipif(transformers.__version__ < "5", reason="4 reads the file as it is")

TEXTS = ["oar", " oar  a", "<s>oar</s> a</s>a", "a\n\n12 ab", ""]
NAMED = {"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"}


def llama(folder, scheme=None, name="LlamaTokenizerFast", **stated):
    """Saved with a normalizer, as Llama 2's is, or with Metaspace and its `scheme`."""
    pieces = ["<unk>", "<s>", "</s>", "▁", *"oarb12\n", "▁o", "▁a", "ar"]
    merges = [("▁", "o"), ("▁", "a"), ("a", "r")]
    backend = Tokenizer(models.BPE({p: i for i, p in enumerate(pieces)}, merges, unk_token="<unk>"))
    if scheme:
        backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme, split=False)
    else:
        steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        backend.normalizer = normalizers.Sequence(steps)
    backend.add_special_tokens(pieces[:3])
    stated = {"tokenizer_class": name} | NAMED | stated
    return write(folder, {"tokenizer.json": backend.to_str(), "tokenizer_config.json": stated})


def splitting_digits(folder):
    """As SmolLM2's, whose class drops that step."""
    document = tiny_bpe()
    steps = [{"type": "Digits", "individual_digits": True}, document["pre_tokenizer"]]
    document["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": steps}
    stated = {"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": False}
    return write(folder, {"tokenizer.json": document, "tokenizer_config.json": stated})


def ids(tok):
    return tokenizer_of(core_of(tok)).encode_batch(TEXTS).to_pylist()


def auto_ids(folder):
    return AutoTokenizer.from_pretrained(folder)(TEXTS)["input_ids"]


@newest
@pytest.mark.filterwarnings("ignore:transformers builds")
@settings(max_examples=30)
@given(
    scheme=st.sampled_from([None, "always", "first", "never"]),
    stated=st.dictionaries(st.sampled_from(["legacy", "add_prefix_space"]), st.booleans()),
)
def test_llamas_settings_are_followed(tmp_path_factory, scheme, stated):
    folder = llama(tmp_path_factory.mktemp("llama"), scheme, **stated)
    expected = auto_ids(folder)
    assert ids(folder) == (expected if stated else ids(folder / "tokenizer.json"))
    assert ids(chat_core_of(folder)) == expected


@newest
def test_plain_text_keeps_the_files_ids_and_the_user_is_told_once(tmp_path):
    folder = splitting_digits(tmp_path)
    with warnings.catch_warnings(record=True, action="always") as caught:
        for_chats = chat_core_of(folder)
        assert not caught
        tok, _ = (hfplug.Tokenizer.from_pretrained(folder) for _ in range(2))
    assert ["AutoTokenizer" in str(each.message) for each in caught] == [True]
    assert ids(tok) == ids(folder / "tokenizer.json") != auto_ids(folder)
    tok.save(f"{tmp_path}/saved/")
    again = [tok, pickle.loads(pickle.dumps(tok)), for_chats, tmp_path / "saved"]
    assert [ids(chat_core_of(each)) for each in again] == [auto_ids(folder)] * 4
    assert earlier_digests(for_chats) == {core_of(tok).source.digest}


@pytest.mark.filterwarnings("ignore:transformers builds")
def test_chats_follow_any_release_of_transformers(tmp_path, monkeypatch):
    if transformers.__version__ >= "5":
        monkeypatch.setattr(installed, "transformers_version", lambda: "5.999.0")
        monkeypatch.setattr(rebuilding, "with_class_pipeline", lambda source: source)
    tok = hfplug.Tokenizer.from_pretrained(splitting_digits(tmp_path))
    for each in (tmp_path, pickle.loads(pickle.dumps(tok))):
        assert ids(chat_core_of(each)) == auto_ids(tmp_path)


@newest
def test_loading_by_name_does_not_import_transformers(tmp_path):
    folders = [str(llama(tmp_path / "a", legacy=False)), str(splitting_digits(tmp_path / "b"))]
    code = (
        "import sys; from hfplug.tokenizer import chat_core_of, core_of\n"
        "for folder in sys.argv[1:]: core_of(folder), chat_core_of(folder)\n"
        "assert 'transformers' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, *folders], check=True, capture_output=True)


def test_the_languages_of_a_translation_model(tmp_path, monkeypatch):
    languages = {"src_lang": "fra_Latn", "tgt_lang": "deu_Latn"}
    extra = {"additional_special_tokens": list(languages.values())}
    folder = llama(tmp_path, "always", "NllbTokenizer", **languages, **extra)
    expected, core = AutoTokenizer.from_pretrained(folder), core_of(folder)
    assert ids(core) == expected(TEXTS)["input_ids"]
    assert (
        ids(target_core_of(folder, core)) == expected(text_target=TEXTS)["input_ids"] != ids(core)
    )
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(ImportError, match="states src_lang"):
        core_of(folder)


@newest
def test_mistrals_pattern_is_fixed_where_that_is_stated(tmp_path):
    document = tiny_bpe()
    vocab = document["model"]["vocab"]
    vocab |= {f"<{n}>": n for n in range(len(vocab), 100_001)}  # it leaves smaller ones alone
    document["added_tokens"] = []
    split = {"type": "Split", "pattern": {"Regex": r"\S+"}, "behavior": "Isolated", "invert": False}
    steps = [split, document["pre_tokenizer"] | {"use_regex": False}]
    document["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": steps}
    stated = {"tokenizer_class": "PreTrainedTokenizerFast", "fix_mistral_regex": True}
    model = {"model_type": "mistral", "transformers_version": "4.50.0"}
    files = {"tokenizer.json": document, "tokenizer_config.json": stated, "config.json": model}
    assert ids(write(tmp_path, files)) == auto_ids(tmp_path) != ids(tmp_path / "tokenizer.json")


@pytest.mark.filterwarnings("ignore:transformers builds")
@pytest.mark.parametrize("load", [str, AutoTokenizer.from_pretrained])
def test_a_text_that_code_llama_would_rearrange_is_refused(tmp_path, load):
    folder = llama(tmp_path, "first", "CodeLlamaTokenizer", add_prefix_space=None)
    tok = tokenizer_of(core_of(load(folder)))
    assert tok.encode("oar", False) == AutoTokenizer.from_pretrained(folder).encode("oar")[1:]
    assert len(tok.encode_batch(["a<FILL", "_ME>a"])) == 2
    for call in (tok.encode, tok.count, lambda text: tok.encode_batch(["a", text])):
        with pytest.raises(ValueError, match="<FILL_ME>.*plug"):
            call("a<FILL_ME>r")
