"""The assistant's turns are found in templates without marks, or an error says why not."""

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hfplug
from hfplug.chat import ChatError, ChatOptions, render_rows, sandbox
from hfplug.chat.compiler import program
from hfplug.chat.turns import TurnFinder
from hfplug.errors import MismatchError
from hfplug.tokenizer import core_of
from tests.chat.chats import (
    CHAT,
    HARD_CHATS,
    HARD_CONTENTS,
    MARKED,
    PLAIN,
    PROMPT,
    assistant,
    contents,
    dialogue,
    dialogues,
    expected,
    ours,
    tool_call,
    user,
)


def turns(source, chat, spans="all", ways=(True, False), **options):
    """The text of each span. The compiled template and Jinja must agree on them."""
    found = []
    for compiles in ways:
        chosen = ChatOptions(source, spans, compiles=compiles, **options)
        rendered = render_rows(core_of(ours()), {"messages": [chat]}, chosen)
        assert not rendered.refused and not rendered.unmasked
        text = rendered.texts.strings()[0]
        found.append([text[start:end] for start, end in rendered.spans_of(0)])
    assert found[0] == found[-1]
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


NOTE = "{{ '<|note|>' if m.role == 'assistant' and not loop.last }}"
NO_HEADER = each(
    "{% if m.role == 'user' %}[INST]{{ m.content }}[/INST]{% else %}{{ LEAD }}{{ m.content }}"
    "{{ '[CALLS]' + m.tool_calls | tojson if m.tool_calls }}</s>{% endif %}",
    "",
)


def test_text_before_a_call_that_has_no_header():
    source = NO_HEADER.replace("LEAD", "'Remember. ' if 'café' in loop.previtem.content")
    assert turns(source, [user("Rain?"), tool_call(city="Oslo")])[0].startswith("[CALLS][{")
    chats = {"messages": [[user("A café?"), tool_call(city="Oslo")]]}
    rendered = render_rows(core_of(ours()), chats, ChatOptions(source, "all"))
    assert "'Remember. ' before message 1" in rendered.unmasked[0]


def test_an_end_of_turn_token_that_the_last_message_lacks():
    end = "{{ '<|end|>' if add_generation_prompt or not loop.last }}"
    source = each("<|im_start|>{{ m.role }}\n{{ m.content }}" + end)
    assert turns(source, dialogue("q", "a", "q", "b")) == ["a<|end|>", "b"]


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
        (
            each(
                "<|{{ m.role }}|>{{ m.content }}" + NOTE,
                "{{ '<|assistant|>' if add_generation_prompt }}",
            ),
            "note.. only after earlier answers",
        ),
        (
            NO_HEADER.replace("LEAD", "'Remember. ' if loop.index == 4"),
            "'Remember. ' before message 3",
        ),
        (NO_HEADER.replace("LEAD", "'<|note|>' if 'café' in loop.previtem.content"), "no header"),
        ("{{ raise_exception('odd') if messages | length is odd }}" + PLAIN, "refuses"),
    ],
)
def test_where_it_cannot_be_done(source, cause):
    batch = {"messages": [CHAT]}
    options = {"chat_template": source, "allow_dropped": True}
    with pytest.raises(ChatError, match=f"Row 0 .*{cause}.*generation %}}"):
        hfplug.chat_fn(ours(), return_labels=True, **options)(batch)
    ids = hfplug.chat_fn(ours(), **options)(batch)
    assert dict(ids) == expected([CHAT], chat_template=source)


@pytest.mark.parametrize("source", [PLAIN, MARKED])
@pytest.mark.parametrize("spans", ["all", "last"])
def test_a_batch_in_arrow_gives_what_each_chat_does_alone(source, spans):
    chats = HARD_CHATS + [dialogue(content, content) for content in HARD_CONTENTS]
    rendered = render_rows(
        core_of(ours()), {"messages": pa.array(chats)}, ChatOptions(source, spans)
    )
    for row, (chat, text) in enumerate(zip(chats, rendered.texts.strings(), strict=True)):
        assert [text[a:b] for a, b in rendered.spans_of(row)] == turns(source, chat, spans)


def test_a_long_trace_takes_one_render(monkeypatch):
    result = {"role": "tool", "content": "Rain"}
    chat = [user("Rain?"), *[tool_call(city="Oslo"), result] * 50, assistant("Yes")]
    turns(PLAIN, chat, ways=[True])  # which learns the template
    sizes, bind = [], program.Program.bind

    def counting(self, variables):
        render = bind(self, variables)
        return lambda chat, prompted: sizes.append(len(chat)) or render(chat, prompted)

    monkeypatch.setattr(program.Program, "bind", counting)
    monkeypatch.setattr(sandbox, "render", None)
    assert len(turns(PLAIN, chat, ways=[True])) == 51
    assert sizes == [len(chat)]


def test_without_parts_a_long_chat_costs_time_in_step_with_its_length(monkeypatch):
    chat = [{"role": "system", "content": "Hi"}, *dialogue(*HARD_CONTENTS * 4)]
    right = turns(PLAIN, chat, ways=[True])
    sizes, render = [], sandbox.render
    monkeypatch.setattr(sandbox, "render", lambda *a: sizes.append(len(a[3])) or render(*a))
    assert turns(PLAIN, chat, ways=[False]) == right
    assert sum(sizes) < 15 * len(chat)


def test_the_tag_of_a_tool_list_does_not_end_a_turn():
    tools = "{{ '<|system|>tools' if m.role == 'user' and loop.revindex <= 2 }}"
    prompt = "{{ '<|assistant|>' if add_generation_prompt }}"
    source = each(tools + "<|{{ m.role }}|>{{ m.content }}", prompt)
    assert turns(source, dialogue("q", "a", "q", "b", "q", "c")) == ["a<|user|>", "b", "c"]


def test_a_turn_that_the_template_writes_as_two():
    body = "{% for part in m.content.split('/') %}<|{{ m.role }}|>{{ part }}<|end|>{% endfor %}"
    source = each(body, "{{ '<|assistant|>' if add_generation_prompt }}")
    assert turns(source, dialogue("q", "a/b")) == ["a<|end|><|assistant|>b<|end|>"]


def test_a_template_that_writes_all_at_once():
    source = "{% set all %}" + PLAIN + "{% endset %}{{ all }}"
    assert turns(source, dialogue("q", "a", "q", "b")) == ["a<|im_end|>", "b<|im_end|>"]


def test_a_generation_prompt_that_depends_on_the_system_message():
    source = "{% set skip = '<think></think>' if 'quick' in messages[0].content else '' %}" + each(
        "<|{{ m.role }}|>{{ skip if m.role == 'assistant' }}{{ m.content }}<|end|>",
        "{% if add_generation_prompt %}<|assistant|>{{ skip }}{% endif %}",
    )
    assert turns(source, [{"role": "system", "content": "quick"}, *dialogue("q", "a")]) == [
        "a<|end|>"
    ]


@pytest.mark.parametrize("source", [PLAIN, MARKED])
def test_turns_that_are_not_trained(source):
    chat = dialogue("q", "a", "q", "b", "q", "c")
    chat[3]["train"] = False
    assert turns(source, chat) == ["a<|im_end|>", "c<|im_end|>"]
    assert turns(source, chat, "last") == ["c<|im_end|>"]
    assert turns(source, chat[:4], "last") == []


def test_the_last_turn_has_all_its_marks_and_no_others():
    source = (
        MARKED
        + "{% if not add_generation_prompt %}{% generation %}</s>{% endgeneration %}{% endif %}"
    )
    assert turns(source, dialogue("q", "a", "q", "b"), "last") == ["b<|im_end|>", "</s>"]


# What opens a user's turn and an assistant's, what closes each, and what separates turns
FRAMES = [
    ("<|im_start|>user\n", "<|im_start|>assistant\n", "<|im_end|>", "<|im_end|>", "\n"),
    ("<|user|>", "<|assistant|>", "<|end|>", "<|end|>", ""),
    ("[INST]", "", "[/INST]", "</s>", ""),
    ("User: ", "Assistant: ", "", "</s>", "\n\n"),
]
LATER_MESSAGES = [
    "loop.index0 == last.user",
    "loop.index0 + 1 == last.user",
    "loop.revindex > 2",
    "messages | length > 4 and not loop.last",
    "not loop.last and loop.nextitem.content",
]
EXTRAS = ["{{ tools | tojson }}", "<|note|>Be brief.", "Remember.\n", "<|system|>Be brief.END"]


@st.composite
def layouts(draw):
    """A template without marks, the same with its true marks, and whether Jinja alone can tell."""
    asks, answers, asked, answered, space = draw(st.sampled_from(FRAMES))
    places = ["before_user", "in_user", "after_answer", "after_user"] + ["before_answer"] * bool(
        answers
    )
    chosen = draw(st.lists(st.sampled_from(places), min_size=1, max_size=2))
    extra = dict.fromkeys([*places, "before_answer"], "")
    for place in chosen:
        text = draw(st.sampled_from(EXTRAS)).replace("END", answered)
        extra[place] = f"{{% if {draw(st.sampled_from(LATER_MESSAGES))} %}}{text}{{% endif %}}"
    content = draw(
        st.sampled_from(
            [
                "m.content",
                "m.content | trim",
                "m.content if loop.last else m.content.split('</think>')[-1]",
            ]
        )
    )

    def literal(text):
        return f"{{{{ {text!r} }}}}"

    marked = (
        "{% set last = namespace(user=0) %}{% for m in messages %}{% if m.role == 'user' %}"
        "{% set last.user = loop.index0 %}{% endif %}{% endfor %}"
    ) + each(
        f"{{% if m.role == 'user' %}}{extra['before_user']}{literal(asks)}{extra['in_user']}"
        f"{{{{ m.content }}}}{literal(asked + space)}{extra['after_user']}{{% else %}}"
        f"{extra['before_answer']}{literal(answers)}{{% generation %}}{{{{ {content} }}}}"
        f"{literal(answered)}{{% endgeneration %}}{literal(space)}"
        f"{extra['after_answer']}{{% endif %}}",
        f"{{% if add_generation_prompt %}}{literal(answers)}{{% endif %}}",
    )
    plain = marked.replace("{% generation %}", "").replace("{% endgeneration %}", "")
    # A probe in place of the next message changes what depends on its content.
    needs_parts = extra["after_user"] or extra["before_answer"] or "nextitem" in plain
    return plain, marked, not needs_parts


TOOLS = [{"type": "function", "function": {"name": "tide"}}]


@settings(max_examples=100)
@given(layouts(), st.lists(contents, min_size=2, max_size=7))
def test_random_templates_with_text_that_depends_on_later_messages(layout, texts):
    plain, marked, jinja_can_tell = layout
    chat, variables = dialogue(*texts), {"tools": TOOLS}
    right = turns(marked, chat, ways=[False], variables=variables, allow_dropped=True)
    ways = [True, False] if jinja_can_tell else [True]
    assert turns(plain, chat, ways=ways, variables=variables, allow_dropped=True) == right


TOOLS_BEFORE_THE_LAST_QUESTION = each(
    "{% if m.role == 'user' %}{{ tools | tojson if loop.revindex <= 2 }}"
    "[INST]{{ m.content }}[/INST]{% else %}{{ m.content }}</s>{% endif %}",
    "",
)


def test_a_tool_list_before_the_last_question_is_not_trained():
    """Mistral Nemo's template has this layout."""
    chat = dialogue("Hello", "Ahoy.", "Thanks", "Aye.")
    found = turns(TOOLS_BEFORE_THE_LAST_QUESTION, chat, variables={"tools": TOOLS})
    assert found == ["Ahoy.</s>", "Aye.</s>"]


@pytest.mark.parametrize("change", [30, -7])
def test_verify_sees_a_turn_that_is_too_long_or_too_short(change, monkeypatch):
    options = {"chat_template": TOOLS_BEFORE_THE_LAST_QUESTION, "tools": TOOLS}
    function = hfplug.chat_fn(ours(), return_labels=True, verify=1, **options)
    function({"messages": [CHAT]})
    by_parts = TurnFinder.by_parts

    def wrong(*arguments):
        (start, end), *others = by_parts(*arguments)
        return [(start, end + change), *others]

    monkeypatch.setattr(TurnFinder, "by_parts", wrong)
    with pytest.raises(MismatchError, match="Assistant turns differ in row 0"):
        function({"messages": [CHAT]})
