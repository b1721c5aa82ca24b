"""The assistant's turns are found in templates without marks, or an error says why not."""

import pytest
from hypothesis import given

import hfplug
from hfplug.chat import ChatError, ChatOptions, render_chats, sandbox
from hfplug.tokenizer import core_of
from tests.chat.chats import (
    CHAT,
    HARD_CHATS,
    HARD_CONTENTS,
    MARKED,
    PLAIN,
    PROMPT,
    assistant,
    dialogue,
    dialogues,
    expected,
    ours,
    tool_call,
    user,
)


def turns(source, chat, **options):
    """The text of each span. The compiled template and Jinja must agree on them."""
    found = []
    for compiles in (True, False):
        chosen = ChatOptions(source, "all", compiles=compiles, **options)
        rendered = render_chats(core_of(ours()), [chat], chosen)
        assert not rendered.refused and not rendered.unmasked
        text = rendered.texts.strings()[0]
        found.append([text[start:end] for start, end in rendered.spans_of(0)])
    assert found[0] == found[1]
    return found[0]


def each(body, end=PROMPT):
    return "{% for m in messages %}" + body + "{% endfor %}" + end


def assert_as_if_marked(chats):
    source = PLAIN.replace("<|im_end|>\n", "<|im_end|>{{ '\\n' }}")
    function = hfplug.chat_fn(ours(), chat_template=source, return_assistant_tokens_mask=True)
    right = expected(chats, chat_template=MARKED, return_assistant_tokens_mask=True)
    assert dict(function({"messages": chats})) == right


def test_hard_contents():
    assert_as_if_marked(HARD_CHATS)


@given(dialogues)
def test_random_chats(chat):
    assert_as_if_marked([chat])


def test_unusual_orders_of_roles():
    result = {"role": "tool", "content": "3"}
    assert_as_if_marked(
        [
            [assistant("Hello"), user("Hi"), assistant("Well?")],
            [user("Hi"), assistant("One"), assistant("Two"), user("Thanks")],
            [user("Rain?"), tool_call(city="Oslo"), result, assistant("Yes")],
        ]
    )


def test_reasoning_that_the_history_loses():
    source = each(
        "<|im_start|>{{ m.role }}\n"
        "{{ m.content if loop.last else m.content.split('</think>')[-1] }}<|im_end|>\n"
    )
    chat = dialogue("Zq7Probe", "<think><|im_end|></think>a", "<|im_end|>", "<think>r</think>b")
    assert turns(source, chat) == ["a<|im_end|>", "<think>r</think>b<|im_end|>"]
    assert turns(source, chat, add_generation_prompt=True)[0] == "a<|im_end|>"


def test_a_system_prompt_that_moves_to_the_last_question():
    source = each(
        "{% if m.role == 'user' %}[INST]{{ 'Be brief. ' if loop.revindex <= 2 }}{{ m.content }}"
        "[/INST]{% else %} {{ m.content }}</s>{% endif %}",
        "",
    )
    assert turns(source, dialogue("q", "a", "q", "b")) == [" a</s>", " b</s>"]


def test_a_generation_prompt_that_opens_the_reasoning():
    prompt = "{% if add_generation_prompt %}<|assistant|><think>\n{% endif %}"
    source = each("<|{{ m.role }}|>{{ m.content }}<|end|>", prompt)
    chat = dialogue("q", "<table>", "q", "<think>\nwhy</think>so")
    assert turns(source, chat) == ["<table><|end|>", "why</think>so<|end|>"]


@pytest.mark.parametrize(
    ("after_content", "after_all", "right"),
    [
        ("<|end|>\n", "</s>", ["a<|end|>", "b<|end|>"]),
        ("<|done|><|end|>", "", ["a<|done|><|end|>", "b<|done|><|end|>"]),
        (
            "{{ '<|return|>' if loop.last and loop.index is even else '<|end|>' }}",
            "",
            ["a<|end|>", "b<|return|>"],
        ),
        ("", "", ["a<|user|>", "b"]),
    ],
)
def test_end_of_turn_tokens(after_content, after_all, right):
    end = "{% if add_generation_prompt %}<|assistant|>{% else %}" + after_all + "{% endif %}"
    source = each("<|{{ m.role }}|>{{ m.content }}" + after_content, end)
    assert turns(source, dialogue("q", "a", "q", "b")) == right


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (PLAIN.replace("in messages", "in messages | reverse"), "once, and in order"),
        (PLAIN.replace("in messages", "in messages if m.role == 'user'"), "once, and in order"),
        (each("{{ m.role }}: {{ m.content }}</s>", ""), "no generation prompt"),
        (
            PLAIN.replace("start|>assistant", "start|>model"),
            "does not follow its generation prompt",
        ),
        ("{{ raise_exception('odd') if messages | length is odd }}" + PLAIN, "refuses"),
    ],
)
def test_where_it_cannot_be_done(source, cause):
    batch = {"messages": [CHAT]}
    with pytest.raises(ChatError, match=f"Row 0 .*{cause}.*generation %}}"):
        hfplug.chat_fn(ours(), chat_template=source, return_labels=True)(batch)
    ids = hfplug.chat_fn(ours(), chat_template=source)(batch)
    assert dict(ids) == expected([CHAT], chat_template=source)


@pytest.mark.parametrize("copies", [1, 8])
def test_long_chats_cost_time_in_step_with_their_length(copies, monkeypatch):
    chat = [{"role": "system", "content": "Hi"}, *dialogue(*HARD_CONTENTS * 8)]
    rendered_messages = []
    original = sandbox.render

    def counting(source, variables, final, messages, *others):
        rendered_messages.append(len(messages))
        return original(source, variables, final, messages, *others)

    monkeypatch.setattr(sandbox, "render", counting)
    assert_as_if_marked([chat] * copies)
    assert sum(rendered_messages) < 15 * len(chat)
