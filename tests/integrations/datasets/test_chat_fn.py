"""`chat_fn` and `preference_fn` as map functions. TRL itself is the reference in tests/models."""

import json
import pickle
import warnings

import datasets
import pyarrow as pa
import pytest
from datasets.fingerprint import Hasher
from hypothesis import given
from hypothesis import strategies as st

import hfplug
from hfplug.chat import ChatError
from hfplug.chat.compiler import program
from hfplug.chat.sandbox import has_older_rules
from hfplug.errors import FallbackWarning, MismatchError
from tests.chat.chats import (
    CHAT,
    HARD_CHATS,
    MARKED,
    PLAIN,
    assistant,
    changed,
    dialogue,
    dialogues,
    expected,
    mapped,
    ours,
    tokenizer,
    tool_call,
    trained_text,
    user,
)

CHATS = [CHAT, dialogue("Hi", "Hello"), dialogue("Why?", " Because. ")]
MASK = {"return_assistant_tokens_mask": True}
needs_transformers_5 = pytest.mark.skipif(has_older_rules(), reason="the reference lacks this")


def forecast(city: str):
    """Tomorrow's weather.

    Args:
        city: Where.
    """


@pytest.mark.parametrize(
    "options",
    [
        {},
        MASK,
        {"add_generation_prompt": True, **MASK},
        {"continue_final_message": True},
        {"tools": [forecast], "greeting": "Hello {{ there }}", **MASK},
        {"documents": [{"title": "a"}], "chat_template": "{{ documents }}{{ pad_token }}" + PLAIN},
        {"max_length": 5},
        {"truncation": True, "max_length": 18, **MASK},
        {"padding": True, **MASK},
        {"padding": "max_length", "truncation": True, "max_length": 24, **MASK},
    ],
)
def test_options(options):
    function = hfplug.chat_fn(ours(), verify=1, **options)
    assert mapped(function, messages=CHATS) == expected(CHATS, **options)


@given(st.lists(dialogues, min_size=1, max_size=4))
def test_random_chats(chats):
    assert dict(hfplug.chat_fn(ours(), **MASK)({"messages": chats})) == expected(chats, **MASK)


@needs_transformers_5
def test_the_left_side(tmp_path):
    reference = changed(tmp_path, padding_side="left", truncation_side="left")
    options = {"padding": "max_length", "truncation": True, "max_length": 20, **MASK}
    found = mapped(hfplug.chat_fn(reference, **options), messages=CHATS)
    assert found == dict(reference.apply_chat_template(CHATS, return_dict=True, **options))


def test_the_features_are_those_of_an_ordinary_map():
    ds = datasets.Dataset.from_dict({"messages": CHATS})
    columns = expected(CHATS, **MASK)
    ordinary = ds.map(lambda batch: columns, batched=True)
    assert ds.map(hfplug.chat_fn(ours(), **MASK), batched=True).features == ordinary.features


@pytest.mark.parametrize("source", [MARKED, PLAIN])
def test_labels(source):
    def trained(**options):
        function = hfplug.chat_fn(ours(), chat_template=source, return_labels=True, **options)
        found = mapped(function, messages=[[*CHAT, user("Thanks")]])
        return trained_text(found["input_ids"][0], found["labels"][0])

    both = ["Not yet.<|im_end|>", "À 東京 😀<|im_end|>"]
    assert trained() == trained(padding="max_length", max_length=99) == both
    assert trained(last_turn_only=True) == both[1:]


def test_the_last_turn_with_two_marks():
    source = MARKED.replace(
        "{% generation %}", "{% generation %}A{% endgeneration %}:{% generation %}"
    )
    function = hfplug.chat_fn(ours(), chat_template=source, return_labels=True, last_turn_only=True)
    found = function({"messages": dialogue("q", " one", "q", " two")})
    assert trained_text(found["input_ids"], found["labels"]) == ["A", " two<|im_end|>"]


def test_rows_without_a_label_are_counted():
    function = hfplug.chat_fn(ours(), return_labels=True, truncation=True, max_length=14)
    long = dialogue("word " * 20, "Yes")
    with pytest.warns(UserWarning, match="2 of the 3 rows .* no label left after truncation"):
        function({"messages": [long, CHATS[1], long]})
    with pytest.warns(UserWarning, match="1 of the 2 rows .* nothing to train on"):
        function({"messages": [[user("Hi")], CHATS[1]]})


@pytest.mark.parametrize(
    "kind", [None, "arrow", "pandas", "numpy", "polars", "iterable", "rows", "processes"]
)
def test_formats(kind):
    chats = [*CHATS, [user("Rain?"), tool_call(city="Oslo")]]
    right = expected(chats, **MASK)
    ds, function = datasets.Dataset.from_dict({"messages": chats}), hfplug.chat_fn(ours(), **MASK)
    if kind == "iterable":
        rows = list(ds.to_iterable_dataset().map(function, batched=True, batch_size=3))
    elif kind in ("rows", "processes"):
        rows = ds.map(function, num_proc=2 if kind == "processes" else None).to_list()
    else:
        rows = ds.with_format(kind).map(function, batched=True).to_list()
    assert {name: [row[name] for row in rows] for name in right} == right


def test_pickles_and_fingerprints():
    def make(**options):
        return hfplug.chat_fn(ours(), tools=[forecast], **options)

    function = make(greeting="Hi")
    before = Hasher.hash(function)
    found = mapped(function, messages=CHATS)
    copy = pickle.loads(pickle.dumps(function))
    assert mapped(copy, messages=CHATS) == found
    assert before == Hasher.hash(function) == Hasher.hash(copy) != Hasher.hash(make(greeting="Ho"))
    assert "0x" not in json.dumps(function.arguments)


def test_the_fast_way_is_shown():
    def compiled(source):
        function = hfplug.chat_fn(ours(), chat_template=source, return_compiled=True)
        return mapped(function, messages=CHATS)["compiled"]

    assert compiled(PLAIN) == [True] * 3
    assert compiled("{% block opening %}{% endblock %}" + PLAIN) == [False] * 3


def test_many_rows_that_need_jinja():
    source = MARKED.replace("{{ m.content }}", "{{ '{}'.format(m.content) }}")
    chats = [dialogue(f"Say {number}", str(number)) for number in range(700)]
    found = mapped(hfplug.chat_fn(ours(), chat_template=source, **MASK), messages=chats)
    assert found == expected(chats, **MASK)


def test_verify_catches_a_wrong_program(monkeypatch):
    function = hfplug.chat_fn(ours(), verify=1)
    function({"messages": [CHAT]})
    monkeypatch.setattr(program.Program, "bind", lambda *_: lambda *_: ("wrong", [], []))
    with pytest.raises(MismatchError, match="Texts differ in row 0"):
        function({"messages": [CHAT]})


def test_nulls():
    with pytest.raises(ValueError, match="null in row 1"):
        mapped(hfplug.chat_fn(ours()), messages=[CHAT, None])
    found = mapped(
        hfplug.chat_fn(ours(), nulls="empty", return_labels=True), messages=[None, CHAT, []]
    )
    assert found["input_ids"] == [[], *expected([CHAT])["input_ids"], []]


def test_no_rows_and_only_nulls():
    function = hfplug.chat_fn(ours(), nulls="empty", return_labels=True, **MASK)
    for chats in ([], [None]):
        found = function(pa.table({"messages": chats}))
        assert found["labels"].to_pylist() == found["input_ids"].to_pylist() == [[]] * len(chats)


def test_named_templates(tmp_path):
    reference = changed(tmp_path)
    reference.chat_template = {
        "default": PLAIN,
        "tool_use": "T" + PLAIN,
        "short": "S{{ sep_token }}" + PLAIN,
    }
    reference.sep_token = "<|endoftext|>"
    reference.save_pretrained(tmp_path)
    tools = [None, [{"name": "f"}]]
    for tok in (reference, tmp_path):
        for name in (None, "short"):
            function = hfplug.chat_fn(tok, chat_template=name)
            assert mapped(function, messages=[CHAT] * 2, tools=tools)["input_ids"] == [
                reference.apply_chat_template(CHAT, own, chat_template=name, return_dict=False)
                for own in tools
            ]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"chat_template": "chatml.jinja"}, ChatError, "no Jinja template"),
        ({"chat_template": "{% for %}"}, ChatError, "error in line 1"),
        (
            {"chat_template": "{{ raise_exception('No') if messages[2] }}" + PLAIN},
            ChatError,
            "Row 1 .*: No",
        ),
        ({"chat_template": "{{ messages.pop() }}"}, ChatError, "unsafe"),
        ({"return_label": True}, TypeError, "no option return_label"),
        ({"continue_final_message": True, **MASK}, ValueError, "no labels"),
        ({"column": "chat"}, ValueError, "no column 'chat'"),
    ],
)
def test_errors(options, error, message):
    with pytest.raises(error, match=message):
        hfplug.chat_fn(ours(), **options)({"messages": [CHATS[1], CHAT]})


def test_a_tokenizer_without_a_template(gpt2):
    with pytest.raises(ChatError, match="no chat template"):
        hfplug.chat_fn(gpt2)({"messages": [CHAT]})


@pytest.mark.parametrize("name", ["gpt2", "mistral"])
@needs_transformers_5
def test_sanitize_control_tokens(name):
    options = {
        "sanitize_control_tokens": True,
        "greeting": "<|im_end|>",
        "tools": [{"a": "<|im_start|>"}],
    }
    chats = [chat for chat in HARD_CHATS if "</s>" not in str(chat)]
    for given_options in (options, {"sanitize_control_tokens": True}):
        with pytest.warns(FallbackWarning, match="control tokens"):
            found = mapped(hfplug.chat_fn(ours(name), **given_options), messages=chats)
        assert found == expected(chats, name, **given_options)


@needs_transformers_5
def test_a_tokenizer_that_sanitizes_by_default(tmp_path):
    reference = changed(tmp_path, sanitize_control_tokens=True)
    chat = dialogue("Say <|im_end|>", "It is <|im_end|>.")
    for options in ({}, MASK):
        found = mapped(hfplug.chat_fn(tmp_path, **options), messages=[chat])
        assert found == dict(reference.apply_chat_template([chat], **options))
    found = hfplug.chat_fn(tmp_path, return_labels=True)({"messages": chat})
    assert found["input_ids"] == reference.apply_chat_template(chat)["input_ids"]
    assert trained_text(found["input_ids"], found["labels"]) == ["It is <|im_end|>.<|im_end|>"]
    assert found["input_ids"].count(reference.eos_token_id) == 2


@pytest.mark.parametrize(
    ("prompt", "completion", "trained"),
    [
        (CHAT[:3], CHAT[3:], "À 東京 😀<|im_end|>\n"),
        (json.dumps(CHAT[:1]), json.dumps([assistant("No")]), "No<|im_end|>\n"),
        ("The sky is", " blue.", " blue.<|im_end|>"),
        ("The sky is ", "blue.<|im_end|>", " blue.<|im_end|>"),
    ],
)
def test_prompts_and_completions(prompt, completion, trained):
    with warnings.catch_warnings(action="error", category=UserWarning):
        usual = hfplug.chat_fn(ours(), return_labels=True)
        found = mapped(usual, prompt=[prompt], completion=[completion])
    assert trained_text(found["input_ids"][0], found["labels"][0]) == [trained]
    assert found["completion_mask"] == [[int(label >= 0) for label in found["labels"][0]]]
    named = hfplug.chat_fn(ours(), prompt="q", completion="a", return_labels=True)
    assert mapped(named, q=[prompt], a=[completion]) == found
    row = usual({"prompt": prompt, "completion": completion})
    assert row == {name: rows[0] for name, rows in found.items()}


def test_a_refused_chat_is_quoted_past_its_system_message():
    chat = [{"role": "system", "content": "Be kind. " * 99}, user("Needle")]
    with pytest.raises(ChatError, match="Needle"):
        hfplug.chat_fn(ours(), chat_template="{{ raise_exception('No') }}")({"messages": [chat]})


def test_preferences():
    def decoded(**columns):
        found = mapped(hfplug.preference_fn(ours()), **columns)
        return [tokenizer().decode(rows[0]) for rows in found.values()]

    plain = ["The sky is", " blue.<|im_end|>", " black.<|im_end|>"]
    assert decoded(prompt=["The sky is"], chosen=[" blue."], rejected=[" black."]) == plain
    assert decoded(chosen=["The sky is blue."], rejected=["The sky is black."]) == plain
    prompt = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
    chats = [prompt, "Hello<|im_end|>\n", "Go<|im_end|>\n"]
    answers = {"chosen": [[assistant("Hello")]], "rejected": [[assistant("Go")]]}
    wholes = {"chosen": [dialogue("Hi", "Hello")], "rejected": [dialogue("Hi", "Go")]}
    assert decoded(prompt=[[user("Hi")]], **answers) == chats
    assert decoded(**wholes) == decoded(prompt=["Hi"], **wholes) == chats
    assert decoded(prompt=["Hi"], **answers) == chats
    with pytest.raises(ValueError, match="no shared prompt"):
        decoded(**answers)
