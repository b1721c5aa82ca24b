"""A release's pickles, statistics and set-BPE files open whole."""

import json
import pickle
from importlib.metadata import version

import datasets
import pytest

import hfplug
from tests.compat import cases, surface

EOS, PAD = 1, 2


@pytest.fixture(params=["as stored", "pickled again"])
def unpickle(request):
    def load(name):
        value = pickle.loads((cases.V1 / "pickles" / f"{name}.pickle").read_bytes())
        return value if request.param == "as stored" else pickle.loads(pickle.dumps(value))

    return load


def mapped(function):
    rows = datasets.Dataset.from_dict({"text": cases.TEXTS, "target": cases.TEXTS[::-1]})
    return rows.map(function, batched=True, remove_columns=rows.column_names).to_dict()


def padded(row, size, filler):
    return (row + [filler] * size)[:size]


def test_a_pickled_tokenizer(unpickle, ids):
    tok = unpickle("tokenizer")
    assert isinstance(tok, hfplug.Tokenizer) and tok.backend == "native"
    assert tok.encode_batch(cases.TEXTS).to_pylist() == ids
    assert [tok.decode(row) for row in ids] == cases.TEXTS
    assert mapped(hfplug.pack_fn(tok, block_size=1))["input_ids"][-1] == [EOS]  # from its settings
    rendered = hfplug.chat_fn(tok)({"messages": cases.CHATS[:1]})["input_ids"][0]
    assert list(rendered)[-1] == EOS  # its template knows the named tokens


def test_a_pickled_greedy_tokenizer(unpickle, tok, reference):
    greedy = unpickle("greedy")
    tokens = {reference.decode([i]): i for i in range(3, reference.get_vocab_size())}
    text = rest = "the cat and xyz"
    expected = []
    while rest:
        longest = max(filter(rest.startswith, tokens), key=len)
        expected.append(tokens[longest])
        rest = rest.removeprefix(longest)
    assert expected != reference.encode(text, add_special_tokens=False).ids
    assert greedy.encode(text, add_special_tokens=False) == expected
    assert greedy.encode_batch(cases.TEXTS) == tok.greedy().encode_batch(cases.TEXTS)
    assert [greedy.decode(greedy.encode(text)) for text in cases.TEXTS] == cases.TEXTS


@pytest.mark.skipif(version("transformers") < "5", reason="it holds a class of transformers 5")
def test_a_pickled_plugged_tokenizer(unpickle, ids, reference):
    plugged = unpickle("plugged")
    assert b"hfplug" in pickle.dumps(plugged)  # it is still plugged
    result = plugged(cases.TEXTS, return_offsets_mapping=True)
    assert result["input_ids"] == ids
    assert result["offset_mapping"] == [reference.encode(text).offsets for text in cases.TEXTS]
    result = plugged(cases.TEXTS, padding="max_length", truncation=True, max_length=8)
    assert result["input_ids"] == [padded(row, 8, PAD) for row in ids]


def test_a_pickled_tokenize_fn(unpickle, ids):
    masks = [[1] * len(row) for row in ids]
    assert mapped(unpickle("tokenize_fn")) == {"input_ids": ids, "attention_mask": masks}
    assert mapped(unpickle("tokenize_fn-padded")) == {
        "input_ids": [padded(row, 8, PAD) for row in ids],
        "attention_mask": [padded(mask, 8, 0) for mask in masks],
        "labels": [padded(row, 5, PAD) for row in ids[::-1]],
    }


def test_a_pickled_count_fn(unpickle, ids):
    assert mapped(unpickle("count_fn")) == {"length": [len(row) for row in ids]}


def test_a_pickled_pack_fn(unpickle, ids):
    flat = [token for row in ids for token in [*row, EOS]]
    blocks = [flat[at : at + 7] for at in range(0, len(flat), 7)]
    masks = [[1] * len(block) for block in blocks]
    expected = {"input_ids": blocks, "attention_mask": masks, "labels": blocks}
    assert mapped(unpickle("pack_fn")) == expected


@pytest.mark.parametrize("kind", ["single", "comparison", "estimate"])
def test_saved_statistics(kind, tmp_path):
    result = hfplug.load_stats(cases.V1 / "statistics" / f"{kind}.json")
    figures = json.loads((cases.V1 / "statistics" / "figures.json").read_bytes())
    assert surface.figures(result) == figures[kind]
    result.save(tmp_path / "again.json")
    assert hfplug.load_stats(tmp_path / "again.json") == result
    assert str(result)


def test_saved_statistics_add_to_new_ones(tok, ids):
    old = hfplug.load_stats(cases.V1 / "statistics" / "single.json")
    both = old + hfplug.stats(cases.ROWS, tok, group_by="kind", workers=1, progress=False)
    assert both.tokens == 2 * sum(map(len, ids))
    assert both.by_group["a"].tokens == 2 * sum(map(len, ids[::2]))


def test_a_set_bpe_file():
    path = cases.V1 / "set-bpe.json"
    model, report = hfplug.SetBPE.load(path), json.loads(path.read_bytes())["report"]
    assert (list(model.bins), model.merges) == (cases.BINS, [(0, 3), (6, 7)])
    assert {name: getattr(model.report, name) for name in report} == report
    rows = model.encode(cases.CODES)
    assert rows.to_pylist() == [[8], [7, 4], [8], [1, 6]]
    assert model.decode(rows).tolist() == cases.CODES
