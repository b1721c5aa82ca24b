"""Which rows `chat_fn` and `preference_fn` give, and which of their tokens are trained."""

import json
import warnings

import datasets
import pyarrow as pa
import pytest

import hfplug
from hfplug.chat import ChatError, ChatOptions, chat_columns, encode_chats, render_rows
from hfplug.tokenizer import core_of
from tests.chat.chats import (
    CHAT,
    MARKED,
    PLAIN,
    assistant,
    dialogue,
    expected,
    mapped,
    ours,
    tokenizer,
    tool_call,
    trained_text,
    user,
)

END = "<|im_end|>"
SHORT, LONG = dialogue("Hi", "Ho"), dialogue("word " * 20, "Yes")
# It writes the last question otherwise while that has no answer.
REWRITING = PLAIN.replace(
    "{{ m.content }}", "{{ 'Now: ' if loop.last and m.role == 'user' }}{{ m.content }}"
)


def trained(found):
    return list(map(trained_text, found["input_ids"], found["labels"]))


@pytest.mark.parametrize("source", [MARKED, PLAIN])
@pytest.mark.parametrize(("key", "no", "yes"), [("weight", 0, 1), ("train", False, True)])
def test_a_turn_that_is_not_to_be_trained(source, key, no, yes):
    chats = [
        [
            user("2+2?"),
            assistant("Five") | {key: first},
            user("No"),
            assistant("Four") | {key: last},
        ]
        for first, last in [(no, yes), (yes, no), (yes, None)]
    ]
    right = [["Four" + END], ["Five" + END], ["Five" + END, "Four" + END]]
    function = hfplug.chat_fn(ours(), chat_template=source, return_labels=True, verify=1)
    for batch in (pa.table({"messages": chats}), pa.table({"messages": chats}).to_pandas()):
        assert trained(pa.table(function(batch)).to_pydict()) == right


def test_completions_get_labels_unasked():
    columns = {"prompt": ["The sky is"], "completion": [" blue."]}
    assert trained(mapped(hfplug.chat_fn(ours()), **columns)) == [[" blue." + END]]
    assert "labels" not in mapped(hfplug.chat_fn(ours(), return_labels=False), **columns)
    alone = mapped(hfplug.chat_fn(ours(), "prompt"), prompt=[CHAT[:1]], completion=[CHAT[1:2]])
    assert alone == expected([CHAT[:1]])


@pytest.mark.parametrize("source", [MARKED, PLAIN])
def test_a_completion_trains_only_the_assistant(source):
    result, wrong = {"role": "tool", "content": "Dry"}, assistant("Wet") | {"weight": 0}
    completions = [[assistant("No")], [assistant("Wait"), result, assistant("No")]]
    completions.append([wrong, user("Sure?"), assistant("No")])
    function = hfplug.chat_fn(ours(), chat_template=source, verify=1)
    right = [[f"No{END}\n"], ["Wait" + END, "No" + END], ["No" + END]]
    for count in (2, 3):  # the first two are plain chats
        found = mapped(function, prompt=[CHAT[:3]] * count, completion=completions[:count])
        assert trained(found) == right[:count]


def test_the_assistant_mask_of_a_completion_is_that_of_transformers():
    function = hfplug.chat_fn(ours(), return_assistant_tokens_mask=True)
    found = mapped(function, prompt=[CHAT[:3]], completion=[CHAT[3:]])
    right = expected([CHAT], return_assistant_tokens_mask=True)
    assert found["assistant_masks"] == right["assistant_masks"]
    assert trained(found) == [[CHAT[3]["content"] + END]]


def test_a_prompt_that_the_template_rewrites_is_not_trained():
    row = {"prompt": CHAT[:3], "completion": [assistant("Here")]}
    found = hfplug.chat_fn(ours(), chat_template=REWRITING)(row)
    assert trained_text(found["input_ids"], found["labels"]) == [f"Here{END}\n"]
    row = {"prompt": CHAT[:3], "chosen": [assistant("Here")], "rejected": [assistant("Gone")]}
    pair = hfplug.preference_fn(ours(), chat_template=REWRITING)(row)
    assert pair["prompt_ids"] + pair["chosen_ids"] == found["input_ids"]
    assert tokenizer().decode(pair["rejected_ids"]) == f"Gone{END}\n"


@pytest.mark.parametrize(
    ("prompt", "completion"),
    [(CHAT[:1], CHAT[1:]), (json.dumps(CHAT[:1]), json.dumps(CHAT[1:2])), ("The sky is", " blue")],
)
def test_a_corpus_gets_the_labels_of_chat_fn(prompt, completion):
    core, right = (
        core_of(ours()),
        hfplug.chat_fn(ours())({"prompt": prompt, "completion": completion}),
    )
    columns = {"prompt": [None, prompt, prompt], "completion": [None, None, completion]}
    rendered = render_rows(core, columns, ChatOptions(spans="all"))
    assert (rendered.nulls.tolist(), list(rendered.refused)) == ([True, False, False], [1])
    rows, mask = encode_chats(core, rendered.slice(2, 3))
    assert (rows.ids.tolist(), mask.tolist()) == (right["input_ids"], right["completion_mask"])


def test_whole_sequences_for_a_reward_model():
    function = hfplug.preference_fn(ours(), join_prompt=True)
    chats = [dialogue("Hi", "Hello"), dialogue("Hi", "Go")]
    chosen, rejected = expected(chats)["input_ids"]
    right = {"chosen_ids": [chosen], "rejected_ids": [rejected]}
    assert mapped(function, chosen=chats[:1], rejected=chats[1:]) == right
    answers = {"chosen": [chats[0][1:]], "rejected": [chats[1][1:]]}
    assert mapped(function, prompt=[[user("Hi")]], **answers) == right
    found = mapped(function, prompt=["It is"], chosen=[" late"], rejected=[" not"])
    assert tokenizer().decode(found["rejected_ids"][0]) == "It is not" + END


def test_alpaca():
    columns = {
        "instruction": ["Add.", "Greet."],
        "input": ["2 and 2", ""],
        "output": ["4", "Hello"],
        "history": [[], [["Hi", "Ho"]]],
        "system": ["Be brief", None],
        "text": ["Below is an instruction"] * 2,
    }
    system = {"role": "system", "content": "Be brief"}
    chats = [[system, *dialogue("Add.\n\n2 and 2", "4")], dialogue("Hi", "Ho", "Greet.", "Hello")]
    function = hfplug.chat_fn(ours(), return_labels=True)
    assert mapped(function, **columns) == mapped(function, messages=chats)
    row = function({"Instruction": "Hi", "Output": "Ho"})
    assert row["input_ids"] == expected([SHORT])["input_ids"][0]
    with pytest.raises(ChatError, match="Row 1 .* no output"):
        mapped(function, instruction=["a", "b"], output=["c", None])


def test_which_columns_make_the_chats():
    assert chat_columns(["prompt", "completion", "Messages"]) == {"messages": "Messages"}
    assert chat_columns(["prompt", "text", "output"]) == {}
    pair = {"prompt": "prompt", "completion": "completion"}
    assert chat_columns(["messages", *pair], "prompt") == pair
    assert chat_columns(["messages", *pair], "completion") == {"messages": "completion"}


@pytest.mark.parametrize("kind", [None, "arrow", "pandas", "iterable"])
def test_rows_are_left_out_with_a_count(kind):
    chats = [LONG, SHORT, [user("Hi")], LONG, dialogue("A", "B")]
    ds = datasets.Dataset.from_dict({"messages": chats, "id": range(5)})
    longest = len(expected([SHORT])["input_ids"][0])
    function = hfplug.chat_fn(ours(), max_length=longest, overflow="drop", drop_unlabeled=True)
    with warnings.catch_warnings(record=True, action="always") as caught:
        if kind == "iterable":
            rows = list(ds.to_iterable_dataset().map(function, batched=True))
        else:
            rows = ds.with_format(kind).map(function, batched=True).to_list()
    assert [(row["id"], row["messages"]) for row in rows] == [(1, SHORT), (4, chats[4])]
    assert [row["input_ids"] for row in rows] == expected(chats[1::3])["input_ids"]
    said = " ".join(str(warning.message) for warning in caught)
    assert "2 of the 5 rows in this batch are longer" in said and "1 of the 5 rows" in said


@pytest.mark.parametrize(("side", "kept"), [("right", [1]), ("left", [0, 1])])
def test_rows_that_truncation_leaves_no_label(side, kept):
    options = {"truncation": True, "max_length": 14, "truncation_side": side}
    ds = datasets.Dataset.from_dict({"messages": [LONG, SHORT, [user("Hi")]], "id": range(3)})
    with pytest.warns(UserWarning, match="have no label, and are left out"):
        found = ds.map(hfplug.chat_fn(ours(), drop_unlabeled=True, **options), batched=True)
    assert list(found["id"]) == kept


def test_batches_that_lose_every_row():
    ds = datasets.Dataset.from_dict({"messages": [LONG, SHORT, LONG], "id": range(3)})
    function = hfplug.chat_fn(ours(), return_labels=True, max_length=20, overflow="drop")
    with pytest.warns(UserWarning, match="longer than 20"):
        found = ds.map(function, batched=True, batch_size=1, remove_columns="messages")
    assert list(found["id"]) == [1] and trained(found) == [["Ho" + END]]


def test_other_ways_with_long_rows():
    def found(overflow):
        function = hfplug.chat_fn(ours(), max_length=20, overflow=overflow)
        return mapped(function, messages=[SHORT, LONG])

    assert found("truncate") == expected([SHORT, LONG], truncation=True, max_length=20)
    with pytest.raises(ValueError, match="1 rows .* longer than max_length=20"):
        found("error")


def test_long_preferences_are_left_out():
    function = hfplug.preference_fn(ours(), max_length=8, overflow="drop")
    columns = {"prompt": ["It is"] * 2, "chosen": [" late"] * 2, "rejected": [" so" * 9, " not"]}
    with pytest.warns(UserWarning, match="1 of the 2 rows"):
        found = mapped(function, **columns)
    assert list(map(tokenizer().decode, found["rejected_ids"])) == [" not" + END]


def test_no_label_at_all_is_an_error():
    with pytest.raises(ChatError, match="None of the first 9 rows has a label"):
        mapped(hfplug.chat_fn(ours(), return_labels=True), messages=[[user("Hi")]] * 9)


def test_one_row_for_each_turn():
    """As Qwen 3's does, this template keeps only the last turn's reasoning."""
    source = PLAIN.replace(
        "{{ m.content }}", "{{ m.content if loop.last else m.content.split('|')[-1] }}"
    )
    chat = [*dialogue("a", "Hm|b", "c", "Ah|d", "e", "Oh|f"), user("g")]
    chat[3] |= {"weight": 0}
    ds = datasets.Dataset.from_dict(
        {"messages": [chat, SHORT], "id": [7, 8], "tools": ["", '[{"a": 1}]']}
    )
    found = ds.map(hfplug.chat_fn(ours(), chat_template=source, split_turns=True), batched=True)
    assert list(found["id"]) == [7, 7, 8]
    assert trained(found) == [["Hm|b" + END], ["Oh|f" + END], ["Ho" + END]]
    right = expected([chat[:2], chat[:6]], chat_template=source)["input_ids"]
    right += expected([SHORT], chat_template=source, tools=[{"a": 1}])["input_ids"]
    assert list(found["input_ids"]) == right


def test_only_the_turns_of_a_completion_are_split():
    completion = [tool_call(day=2), {"role": "tool", "content": "Dry"}, assistant("No")]
    found = mapped(
        hfplug.chat_fn(ours(), split_turns=True), prompt=[CHAT[:3]], completion=[completion]
    )
    assert len(found["labels"]) == 2 and trained(found)[1] == ["No" + END]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"last_turn_onyl": True}, "last_turn_only"),
        ({"max_len": 5}, "max_length"),
        ({"max_seq_length": 5}, "max_length"),
        ({"assistant_only_loss": True}, "return_labels"),
        ({"assistant_loss_only": True}, "return_labels"),
        ({"dataset_text_field": "text"}, "column"),
        ({"return_tensors": "pt"}, "no option return_tensors"),
        ({"overflow": "drop"}, "max_length"),
        ({"overflow": "split", "max_length": 5}, "drop"),
        ({"overflow": "drop", "max_length": 5, "truncation": True}, "Pass one"),
        ({"split_turns": True, "return_labels": False}, "need return_labels"),
    ],
)
def test_wrong_keywords(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        hfplug.chat_fn(ours(), **options)


def test_a_keyword_that_the_template_never_reads():
    for make in (hfplug.chat_fn, hfplug.preference_fn):
        with pytest.warns(UserWarning, match="never reads greetings.* It reads greeting"):
            make(ours(), greetings="Hi")
    with warnings.catch_warnings(action="error"):
        hfplug.chat_fn(ours(), greeting="Hi", pad_token=END)
        hfplug.chat_fn(ours(), chat_template="{{ max_len }}" + PLAIN, max_len=5)


def test_changing_the_rows_needs_batches():
    with pytest.raises(ValueError, match="batched=True"):
        hfplug.chat_fn(ours(), split_turns=True)({"messages": CHAT})


def test_two_texts_that_share_no_start_have_no_prompt():
    found = mapped(
        hfplug.preference_fn(ours()), chosen=["Yes, it is "], rejected=["No, not at all"]
    )
    texts = {name: ours().decode(rows[0], skip_special_tokens=True) for name, rows in found.items()}
    assert texts == {
        "prompt_ids": "",
        "chosen_ids": "Yes, it is ",
        "rejected_ids": "No, not at all",
    }


@pytest.mark.parametrize("join_prompt", [False, True])
@pytest.mark.parametrize("store", [str, lambda text: [assistant(text)]])
def test_a_prompt_under_another_name_is_not_lost(store, join_prompt):
    function = hfplug.preference_fn(ours(), join_prompt=join_prompt)
    answers = {"chosen": [store(" Yes")], "rejected": [store(" No")]}
    right = mapped(function, prompt=["Is it late?"], **answers)
    assert mapped(function, Prompt=["Is it late?"], **answers) == right
    with pytest.raises(ValueError, match="prompt='question'"):
        mapped(function, question=["Is it late?"], **answers)
    wholes = {"chosen": ["Is it late? Yes"], "rejected": ["Is it late? No"]}
    assert mapped(function, question=["Is it late?"], **wholes) == mapped(function, **wholes)


def test_a_generation_prompt_after_a_completion_is_not_trained():
    function = hfplug.chat_fn(ours(), add_generation_prompt=True)
    found = mapped(function, prompt=[[user("Late?")]], completion=[[assistant("Yes")]])
    assert trained_text(found["input_ids"][0], found["labels"][0]) == ["Yes<|im_end|>"]


def test_an_alpaca_input_that_is_nan_is_no_text():
    found = mapped(hfplug.chat_fn(ours()), instruction=["Add"], input=[float("nan")], output=["3"])
    assert found == expected([[user("Add"), assistant("3")]])
