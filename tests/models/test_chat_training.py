"""TRL's trainers take our columns, and they are those that TRL would have made."""

import copy
import re
import runpy
from pathlib import Path

import datasets
import pytest
import transformers
import trl

import hfplug
from tests.chat.chats import (
    CHAT,
    HARD_CHATS,
    assistant,
    dialogue,
    ours,
    tokenizer,
    trained_text,
    user,
)

ROOT = Path(__file__).parents[2]
CHATS = [CHAT, dialogue("Hi", " Hello"), *HARD_CHATS[:2]]


def trainer(kind, settings, ds, folder, **options):
    transformers.set_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=len(tokenizer()), num_hidden_layers=1, **sizes)
    if settings is trl.RewardConfig:
        config.num_labels = 1
        model = transformers.LlamaForSequenceClassification(config)
    else:
        model = transformers.LlamaForCausalLM(config)
    arguments = settings(
        folder, max_steps=1, use_cpu=True, bf16=False, save_strategy="no", **options
    )
    others = {"ref_model": copy.deepcopy(model)} if settings is trl.DPOConfig else {}
    return kind(model, args=arguments, train_dataset=ds, processing_class=tokenizer(), **others)


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"messages": CHATS}, {"assistant_only_loss": True}),
        ({"prompt": [c[:-1] for c in CHATS], "completion": [c[-1:] for c in CHATS]}, {}),
        ({"prompt": ["The sky is", "It is "], "completion": [" blue.", "late<|im_end|>"]}, {}),
    ],
)
def test_sft_gives_the_same_first_loss(columns, options, tmp_path):
    ds = datasets.Dataset.from_dict(columns)
    function = hfplug.chat_fn(ours(), return_labels=True)
    prepared = ds.map(function, batched=True, remove_columns=ds.column_names)
    theirs = trainer(trl.SFTTrainer, trl.SFTConfig, ds, tmp_path, **options)
    for name in ("input_ids", "labels"):
        assert list(prepared[name]) == list(theirs.train_dataset[name])
    mine = trainer(trl.SFTTrainer, trl.SFTConfig, prepared, tmp_path, max_length=None)
    batches = [own.data_collator(list(own.train_dataset)) for own in (mine, theirs)]
    assert all(batches[0][name].equal(batches[1][name]) for name in batches[1])
    if "messages" in columns:  # equal batches give equal losses, so one case of that is enough
        assert mine.train().training_loss == theirs.train().training_loss > 0


class PreparedDPOTrainer(trl.DPOTrainer):
    """It takes rows that are tokenized already."""

    def _prepare_dataset(self, dataset, *args, **kwargs):
        return dataset


GOOD, BAD = [[assistant("Hello")], [assistant("")]], [[assistant("Hell no")], [assistant(" é")]]
PROMPTS = [[user("Hi")], CHAT[:3]]
PREFERENCES = {
    "chats": {"prompt": PROMPTS, "chosen": GOOD, "rejected": BAD},
    "tools": {
        **{"prompt": PROMPTS, "chosen": GOOD, "rejected": BAD},
        "tools": ['[{"name": "forecast"}]', "[]"],
        "chat_template_kwargs": [{"greeting": "Hi"}, {"greeting": "Ho"}],
    },
    "implicit chats": {
        "chosen": [p + answer for p, answer in zip(PROMPTS, GOOD, strict=True)],
        "rejected": [p + answer for p, answer in zip(PROMPTS, BAD, strict=True)],
    },
    "texts": {
        "prompt": ["It is ", "un"],
        "chosen": ["late", "do<|im_end|>"],
        "rejected": ["", "it"],
    },
    "implicit texts": {
        "chosen": ["The sky is blue.", "Same", "A cat", "Yes", "One two"],
        "rejected": ["The sky is black.", "Same", "A cattle", "No", "One three"],
    },
}


@pytest.mark.parametrize("kind", PREFERENCES)
def test_dpo_prepares_the_same_columns(kind, tmp_path):
    ds = datasets.Dataset.from_dict(PREFERENCES[kind])
    prepared = ds.map(hfplug.preference_fn(ours()), batched=True)
    theirs = trainer(trl.DPOTrainer, trl.DPOConfig, ds, tmp_path)
    for name in ("prompt_ids", "chosen_ids", "rejected_ids"):
        assert list(prepared[name]) == list(theirs.train_dataset[name])
        assert prepared.features[name] == theirs.train_dataset.features[name]
    if kind == "chats":
        loss = theirs.train().training_loss
        mine = trainer(PreparedDPOTrainer, trl.DPOConfig, prepared, tmp_path)
        assert mine.train_dataset is prepared and mine.train().training_loss == loss


@pytest.mark.parametrize("kind", PREFERENCES)
def test_a_reward_trainer_prepares_the_same_columns(kind, tmp_path):
    ds = datasets.Dataset.from_dict(PREFERENCES[kind])
    prepared = ds.map(hfplug.preference_fn(ours(), join_prompt=True), batched=True)
    theirs = trainer(trl.RewardTrainer, trl.RewardConfig, ds, tmp_path)
    for name in ("chosen_ids", "rejected_ids"):
        assert list(prepared[name]) == list(theirs.train_dataset[name])


def test_the_page_and_the_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "chat.md").read_text("utf-8")
    exec("\n".join(re.findall(r"^```python\n(.*?)^```", page, re.S | re.M)), {})
    runpy.run_path(str(ROOT / "examples" / "chat_sft.py"), run_name="__main__")
    output = capsys.readouterr().out
    assert "100% of the rows" in output and "Oslo.<|im_end|>Lima.<|im_end|>" in output


FAMILIES = ["deepseekv3", "deepseek_r1_distill", "gemma4", "glm4moe", "gptoss", "llama3_1"]
FAMILIES += ["mistral_large_4", "nemotron_3_nano", "qwen2_5", "qwen3", "qwen3_coder"]


@pytest.mark.parametrize("name", FAMILIES)
def test_every_stored_form_of_a_call_trains_the_same(name):
    source = (Path(trl.__file__).parent / "chat_templates" / f"{name}.jinja").read_text("utf-8")

    def trace(content, arguments, result="06:10"):
        function = {"name": "tide", "arguments": arguments}
        calls = [{"id": "abcdefghi", "type": "function", "function": function}]
        answer = {"role": "tool", "tool_call_id": "abcdefghi", "content": result}
        return [user("When?"), assistant(content) | {"tool_calls": calls}, answer, assistant("Six")]

    arguments = [{"port": "Oban"}, '{"port": "Oban"}']
    chats = [trace(content, given) for content in (None, "") for given in arguments]
    found = hfplug.chat_fn(ours(), chat_template=source, return_labels=True)({"messages": chats})
    assert found["labels"] == found["labels"][:1] * len(chats)
    trained = "".join(trained_text(found["input_ids"][0], found["labels"][0]))
    assert re.search(r"tide.*port.*Oban.*Six", trained, re.S)
    assert not re.search(r"06:10|None|\\\"|\{'", trained)
