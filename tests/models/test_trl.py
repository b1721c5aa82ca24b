"""Under `patch`, TRL's trainers get exactly the datasets that they would have prepared."""

import json
import random
import warnings
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import datasets
import pytest
import torch
import transformers
import trl
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, processors

import hfplug
from hfplug.errors import FallbackWarning
from tests.spec.folders import END, tiny_bpe

pytestmark = pytest.mark.filterwarnings("error::hfplug.errors.FallbackWarning")
IS_OLD = trl.__version__.startswith("0.")
newest = pytest.mark.skipif(IS_OLD, reason="TRL 0.24 lacks it")

TEMPLATE = (
    "{% if tools is not none %}{{ tools | tojson }}{% endif %}{{ note }}{% for m in messages %}"
    "{{ m.role }}: {% if m.role == 'assistant' %}{% generation %}{{ m.content }}"
    "{% for call in m.tool_calls or [] %}{{ call | tojson }}{% endfor %}<end>{% endgeneration %}"
    "{% else %}{{ m.content }}<end>{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}assistant: {% endif %}"  # its space joins an answer's "a"
)
TOOL = {"type": "function", "function": {"name": "tide", "description": "Tide tables"}}
CALL = {"type": "function", "function": {"name": "tide", "arguments": {"port": "Oban"}}}
WORDS = ["a", "b", "ab", "12", "é", "東京", "\n", " ", "the tide"]
ROWS = 23


def make_tokenizer(trims=False):
    backend = Tokenizer.from_str(json.dumps(tiny_bpe()))
    start = processors.TemplateProcessing(f"{END} $A", special_tokens=[(END, 0)])
    backend.post_processor = processors.Sequence([processors.ByteLevel(trim_offsets=trims), start])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token="<end>", pad_token=END, chat_template=TEMPLATE
    )


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def make_rows(kind, seed=0):
    draw = random.Random(seed)

    def text():
        return "".join(draw.choices(WORDS, k=draw.randint(1, 14))) + "<end>" * (draw.random() < 0.2)

    def prompt():
        earlier = [say("user", text()), say("assistant", text())] * draw.randint(0, 1)
        return [*earlier, say("user", text())]

    def answer():
        return [say("assistant", text())]

    def with_tools(row):
        tools = draw.choice([[TOOL], [], None])
        calling = [say("user", text()), say("assistant", "", tool_calls=[CALL])]
        key = "prompt" if "prompt" in row else "messages"
        row[key] = calling + row[key] if tools else row[key]
        tools = tools if IS_OLD or tools is None else json.dumps(tools)
        return row | {"tools": tools, "chat_template_kwargs": {"note": text()}}

    def implicit():
        shared = prompt()
        return {"chosen": shared + answer(), "rejected": shared + answer()}

    makers = {
        "text": lambda: {"text": text()},
        "ids": lambda: {"input_ids": [draw.randrange(200) for _ in text()]},
        "chat": lambda: {"messages": prompt() + answer()},
        "sharegpt": lambda: {
            "conversations": [{"from": m["role"], "value": text()} for m in prompt() + answer()]
        },
        "tools": lambda: with_tools(makers["chat"]()),
        "text completion": lambda: {"prompt": text(), "completion": text()},
        "completion": lambda: {"prompt": prompt(), "completion": answer()},
        "text pair": lambda: {"prompt": text(), "chosen": text(), "rejected": text()},
        "pair": lambda: {"prompt": prompt(), "chosen": answer(), "rejected": answer()},
        "pair with tools": lambda: with_tools(makers["pair"]()),
        "implicit": implicit,
        "implicit text": lambda: {name: "the " + text() for name in ("chosen", "rejected")},
        "rated": lambda: makers["completion"]() | {"label": draw.random() < 0.5},
        "rated text": lambda: makers["text completion"]() | {"label": draw.random() < 0.5},
    }
    return datasets.Dataset.from_list([{"row": n} | makers[kind]() for n in range(ROWS)])


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("trainer"))

    def build(name, rows, patched, trainer=None, tokenizer=make_tokenizer, given=None, **options):
        torch.manual_seed(0)
        config = transformers.GPT2Config(
            vocab_size=262, n_layer=1, n_head=1, n_embd=8, num_labels=1, pad_token_id=0
        )
        kind = "SequenceClassification" if name == "Reward" else "CausalLM"
        make_model = getattr(transformers, f"AutoModelFor{kind}").from_config
        others = {"ref_model": make_model(config)} if name in ("DPO", "KTO") else {}
        usual = {"use_cpu": True, "bf16": False, "report_to": "none", "save_strategy": "no"}
        usual |= {"max_length": 70, "per_device_train_batch_size": 4, "max_steps": 2}
        if IS_OLD and name == "DPO":
            usual |= {"max_prompt_length": 40, "max_completion_length": 12}
        with hfplug.patch() if patched else nullcontext():
            return (trainer or getattr(trl, f"{name}Trainer"))(
                make_model(config),
                args=getattr(trl, f"{name}Config")(folder, **usual | options),
                train_dataset=rows,
                processing_class=tokenizer(),
                **others | (given or {}),
            )

    return build


def assert_same(ours, theirs):
    assert type(ours) is datasets.Dataset
    assert (ours.column_names, ours.features) == (theirs.column_names, theirs.features)
    assert ours.format["type"] == theirs.format["type"]
    assert list(ours) == list(theirs)


def assert_prepared_alike(build, name, rows, **options):
    ours, theirs = (build(name, rows, patched, **options) for patched in (True, False))
    assert_same(ours.train_dataset, theirs.train_dataset)
    return ours, theirs


TRIMMING = partial(make_tokenizer, trims=True)
SFT = [
    *((kind, {}) for kind in ("text", "ids", "chat", "sharegpt", "tools", "text completion")),
    ("chat", {"assistant_only_loss": True, "max_length": 30}),
    pytest.param("chat", {"assistant_only_loss": True, "tokenizer": TRIMMING}, marks=newest),
    ("chat", {"packing": True, "assistant_only_loss": True}),
    ("tools", {"assistant_only_loss": True, "max_length": None}),
    ("completion", {}),
    ("completion", {"completion_only_loss": False, "assistant_only_loss": True}),
    ("text", {"packing": True, "packing_strategy": "wrapped"}),
    ("chat", {"given": {"formatting_func": lambda row: str(row["row"])}}),
    pytest.param("chat", {"truncation_mode": "keep_end", "shuffle_dataset": True}, marks=newest),
    pytest.param("completion", {"max_length": 2}, marks=newest),  # no row is left
]
PAIRS = ["text pair", "pair", "pair with tools", "implicit", "implicit text"]


@pytest.mark.parametrize(("kind", "options"), SFT)
def test_sft(build, kind, options):
    assert_prepared_alike(build, "SFT", make_rows(kind), **options)


@newest
@pytest.mark.parametrize("template", ["qwen3", "llama3"])
def test_real_templates_on_columns_of_json(build, template):
    def tokenizer():
        made = make_tokenizer()
        made.add_tokens(["<|im_end|>", "<|eot_id|>"], special_tokens=True)
        file = Path(trl.__file__).with_name("chat_templates") / f"{template}.jinja"
        made.chat_template, made.bos_token = file.read_text(), END
        return made

    rows = make_rows("tools").map(lambda row: {"score": float("nan")})
    rows = rows.cast_column("messages", datasets.List(datasets.Json()))
    options = {"tokenizer": tokenizer, "assistant_only_loss": True, "max_length": None}
    ours, theirs = (build("SFT", rows, on, **options).train_dataset for on in (True, False))
    assert_same(ours.remove_columns("score"), theirs.remove_columns("score"))


@pytest.mark.parametrize("kind", PAIRS)
@pytest.mark.parametrize("name", ["DPO", "Reward", pytest.param("KTO", marks=newest)])
def test_preferences(build, name, kind):
    assert_prepared_alike(build, name, make_rows(kind), max_length=150 if "tools" in kind else 70)


@pytest.mark.parametrize("name", ["SFT", "DPO", "Reward", pytest.param("KTO", marks=newest)])
def test_late_texts_that_have_their_start_token(build, name):
    def tokenizer():
        made = make_tokenizer()
        made.bos_token = END
        around = processors.TemplateProcessing(f"{END} $A {END}", special_tokens=[(END, 0)])
        made.backend_tokenizer.post_processor = around
        return made

    prompts = ["a"] * 5 + [END + "a", "", END, "a" + END]
    answers = ("completion",) if name == "SFT" else ("chosen", "rejected")
    columns = dict.fromkeys(answers, ["b"] * 6 + [END + "b"] * 3)
    rows = datasets.Dataset.from_dict({"prompt": prompts} | columns)
    assert_prepared_alike(build, name, rows, tokenizer=tokenizer)


@newest
@pytest.mark.parametrize(("kind", "processes"), [("rated", None), ("rated text", 2)])
def test_kto(build, kind, processes):
    rows = make_rows(kind)
    options = {"dataset_num_proc": processes, "given": {"eval_dataset": rows}}
    ours, theirs = assert_prepared_alike(build, "KTO", rows, **options)
    assert_same(ours.eval_dataset, theirs.eval_dataset)


@settings(max_examples=8)
@given(
    case=st.sampled_from([("SFT", "completion"), ("DPO", "pair"), ("Reward", "implicit")]),
    seed=st.integers(1, 999),
    max_length=st.integers(45, 90),
)
def test_random_rows_in_a_shuffled_dataset(build, case, seed, max_length):
    rows = make_rows(case[1], seed).shuffle(seed)
    assert_prepared_alike(build, case[0], rows, max_length=max_length)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("SFT", "chat"),
        ("DPO", "pair"),
        ("Reward", "pair"),
        pytest.param("KTO", "rated", marks=newest),
    ],
)
def test_evaluation_sets_and_the_loss(build, name, kind):
    held_out = {"a": make_rows(kind, 1), "b": make_rows(kind, 2)}
    both = assert_prepared_alike(build, name, make_rows(kind), given={"eval_dataset": held_out})
    for key in held_out:
        assert_same(*(trainer.eval_dataset[key] for trainer in both))
    losses = set()
    for trainer in both:
        torch.manual_seed(0)  # for dropout
        losses.add(trainer.train().training_loss)
    assert len(losses) == 1


@pytest.mark.parametrize("name", ["SFT", pytest.param("KTO", marks=newest)])
def test_more_rows_than_a_batch(build, name):
    texts = [f"{n} a" for n in range(1100)]
    second = {"completion": texts} if name == "SFT" else {"chosen": texts, "rejected": texts[::-1]}
    assert_prepared_alike(build, name, datasets.Dataset.from_dict({"prompt": texts} | second))


def test_trl_sees_only_a_few_rows_and_the_result_is_cached(build, tmp_path, monkeypatch):
    datasets.concatenate_datasets([make_rows("chat")] * 60).save_to_disk(tmp_path)
    rows, sizes, original = datasets.load_from_disk(tmp_path), [], datasets.Dataset.map

    def counting(dataset, function, **options):
        sizes.extend([] if options.get("batched") else [len(dataset)])
        return original(dataset, function, **options)

    monkeypatch.setattr(datasets.Dataset, "map", counting)
    first, again = (build("SFT", rows, True).train_dataset for _ in range(2))
    assert 0 < max(sizes) < 10
    assert first.cache_files == again.cache_files != []
    other = build("SFT", rows, True, max_length=9).train_dataset
    assert other.cache_files != first.cache_files


def assert_left_to_trl(build, cause, rows, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        ours = build("SFT", rows, True, given={"eval_dataset": rows}, **options)
    (message,) = (str(each.message) for each in caught if each.category is FallbackWarning)
    assert cause in message
    assert list(ours.train_dataset) == list(build("SFT", rows, False, **options).train_dataset)


def test_a_subclass_keeps_its_own_method(build):
    class Reversing(trl.SFTTrainer):
        def _prepare_dataset(self, dataset, *args):
            return super()._prepare_dataset(dataset.select(range(ROWS)[::-1]), *args)

    assert_left_to_trl(build, "Reversing, which has its own", make_rows("chat"), trainer=Reversing)


def test_an_unknown_option_is_left_to_trl(build, monkeypatch):
    def pack_dataset(dataset, *args):
        return dataset.map(lambda row: row, keep_in_memory=True)

    monkeypatch.setattr(trl.trainer.sft_trainer, "pack_dataset", pack_dataset)
    assert_left_to_trl(build, "the option keep_in_memory", make_rows("text"), packing=True)


@newest
def test_a_users_transform_is_left_to_trl(build):
    rows = make_rows("text pair").with_transform(lambda batch: batch)
    with pytest.warns(FallbackWarning, match="a format"):
        build("DPO", rows, True)


def test_a_stream_is_left_to_trl(build):
    rows = make_rows("text").to_iterable_dataset()
    assert_left_to_trl(
        build, "IterableDataset", rows, accelerator_config={"dispatch_batches": False}
    )


@newest
@pytest.mark.parametrize("helper", ["_tokenize", "common_prefix_length"])
def test_a_release_that_differs_is_noticed(build, monkeypatch, helper):
    """The second differs only in a row far from the first ones."""
    changed = {
        "_tokenize": lambda *args, **options: {"input_ids": [1, 2, 3]},
        "common_prefix_length": lambda prompt, whole: len(prompt),
    }
    monkeypatch.setattr(trl.trainer.sft_trainer, helper, changed[helper])
    rows = datasets.Dataset.from_dict({"prompt": ["é"] * 9 + ["1"], "completion": ["2"] * 10})
    assert_left_to_trl(build, "other rows than TRL's", rows)


def test_a_bad_row_gets_trls_own_error(build):
    rows = make_rows("chat").add_item({"row": ROWS, "messages": [say("user", "Hello?")]})
    with pytest.raises(RuntimeError, match="no assistant tokens"):
        build("SFT", rows, True, assistant_only_loss=True)


def test_undo_gives_the_trainers_their_methods_back():
    before = dict(vars(trl.SFTTrainer))
    with hfplug.patch():
        assert vars(trl.SFTTrainer) != before
    assert vars(trl.SFTTrainer) == before
