"""Each message reaches the text in the form that its template needs, or its row is refused."""

import json
from unittest import mock

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hfplug
from hfplug.chat import ChatError, ChatOptions, render_rows, sandbox
from hfplug.tokenizer import core_of
from tests.chat.chats import CHAT, PLAIN, assistant, dialogue, expected, mapped, ours, user

ARGUMENTS = {"port": "Île d'Yeu", "days": 2}
STRING = json.dumps(ARGUMENTS, ensure_ascii=False)
KNOWN_ROLES = " if m.role in ('system', 'user', 'assistant', 'tool')"


def template(
    content="m.content", call="c.function.arguments | tojson", calls="m.tool_calls", of=""
):
    """`of` follows `for m in messages`."""
    return (
        f"{{% for m in messages{of} %}}[{{{{ m.role }}}}]{{{{ {content} }}}}"
        f"{{% for c in {calls} or [] %}}{{{{ c.function.name }}}} {{{{ {call} }}}}{{% endfor %}}"
        "{% endfor %}"
    )


def render(source, *chats, allow_dropped=False, **beside):
    options = ChatOptions(source, allow_dropped=allow_dropped)
    return render_rows(core_of(ours()), {"messages": list(chats), **beside}, options)


def text(source, chat, **more):
    rendered = render(source, chat, **more)
    assert not rendered.refused
    return rendered.texts.strings()[0]


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def calling(arguments=ARGUMENTS, content="", count=1):
    call = {"type": "function", "function": {"name": "tide", "arguments": arguments}}
    return say("assistant", content, tool_calls=[call] * count)


def parts(*texts):
    return [{"type": "text", "text": text} for text in texts]


@pytest.mark.parametrize(
    ("role", "names"),
    [
        ("user", ["human", "USER", " Human"]),
        ("assistant", ["Assistant", "bot", "model", "chatgpt", "GPT"]),
        ("tool", ["observation", "Function", "ipython"]),
        ("system", ["System", "developer", "Developer"]),
    ],
)
def test_other_names_of_roles(role, names):
    for name in names:
        for chats in ([[say(name, "Hi")]], pa.array([[{"from": name, "value": "Hi"}]])):
            rendered = render_rows(core_of(ours()), {"messages": chats}, ChatOptions(template()))
            assert rendered.texts.strings() == [f"[{role}]Hi"]


def test_a_role_that_the_template_knows_stays():
    source = template(of=" if m.role in ['developer', 'user']")
    assert text(source, [say("Developer", "Be brief"), user("Hi")]) == "[developer]Be brief[user]Hi"


@pytest.mark.parametrize(
    "message",
    [
        say("function_call", json.dumps({"name": "tide", "arguments": ARGUMENTS})),
        say("function_call", json.dumps([{"name": "tide", "arguments": STRING}])),
        say("assistant", None, function_call={"name": "tide", "arguments": STRING}),
        say("assistant", None, tool_calls=[{"name": "tide", "arguments": ARGUMENTS}]),
        say("assistant", None, tool_calls=json.dumps(calling()["tool_calls"][0])),
        calling(json.dumps(ARGUMENTS, separators=(",", ":"))),
        calling(json.dumps(STRING)),
    ],
)
def test_forms_of_a_call(message):
    assert text(template(of=KNOWN_ROLES), [message]) == f"[assistant]tide {STRING}"


@pytest.mark.parametrize("arguments", [ARGUMENTS, STRING])
@pytest.mark.parametrize(
    "call",
    [
        "c.function.arguments | tojson",
        "c.function.arguments",
        "c.function.arguments + ''",
        "dict(c.function.arguments.items()) | tojson",
        "c.function.arguments | tojson if c.function.arguments is mapping",
    ],
)
def test_arguments_as_an_object_or_a_string(call, arguments):
    assert text(template(call=call), [calling(arguments)]) == f"[assistant]tide {STRING}"


def test_a_template_that_takes_both_gets_the_string_as_it_is():
    either = (
        "c.function.arguments if c.function.arguments is string else c.function.arguments|tojson"
    )
    assert text(template(call=either), [calling('{"a":1.0}')]).endswith('{"a":1.0}')


def test_missing_and_broken_arguments():
    assert (
        text(template(), [calling(None)]) == text(template(), [calling("")]) == "[assistant]tide {}"
    )
    assert "'{port' is not JSON" in render(template(), [calling("{port")]).refused[0]


@pytest.mark.parametrize("content", [None, ""])
@pytest.mark.parametrize(
    "source",
    [
        template(),
        template("m.content + ''"),
        template("m.content + '' if 'content' in m"),
        template("m.content or ''", calls="(m.tool_calls if m.content is none)"),
    ],
)
def test_no_text_beside_a_call(source, content):
    chat = [user("When?"), calling(content=content)]
    assert text(source, chat) == f"[user]When?[assistant]tide {STRING}"


def test_an_empty_list_of_calls_is_no_call():
    source = template("m.content if 'tool_calls' not in m")
    assert text(source, [say("assistant", "Six", tool_calls=[])]) == "[assistant]Six"


@pytest.mark.parametrize("content", ["High water", parts("High ", "water"), ["High ", "water"]])
@pytest.mark.parametrize(
    "written",
    [
        "m.content",
        "m.content + ''",
        "m.content if m.content is string",
        "m.content | map(attribute='text') | join",
        "m.content[0].text",
    ],
)
def test_a_string_or_parts(written, content):
    chat = [user(content), assistant(content)]
    assert text(template(written), chat) == "[user]High water[assistant]High water"


@pytest.mark.parametrize("written", ["m.content", "m.content if m.content is string"])
@pytest.mark.parametrize("result", [{"at": "six", "late": None}, [{"type": "ebb"}], 6])
def test_a_result_that_is_data(written, result):
    chat = json.dumps([say("tool", result)])
    assert text(template(written), chat) == f"[tool]{json.dumps(result)}"


IMAGE = [{"type": "image"}, *parts("What is it?")]
DROPS = [
    (
        template(of=KNOWN_ROLES),
        [user("Hi"), say("pilot", "Aye")],
        "message 1, whose role is 'pilot'",
    ),
    (template(calls="[]"), [user("Hi"), calling()], "a tool call of message 1"),
    (template("m.content + ''", calls="[]"), [calling(content=None)], "a tool call of message 0"),
    (template(calls="(m.tool_calls or [])[:1]"), [calling(count=2)], "a tool call of message 0"),
    (template("m.content if not m.tool_calls"), [calling(content="Wait")], "text beside the tool"),
    (template(of="[-3:]"), CHAT, "message 0, whose role is 'user'"),
    (template(of="[-40:]"), dialogue(*"a" * 41), "message 0"),
    (template("m.content if m.role != 'system' or loop.first"), [*CHAT, say("system", "A")], "4"),
    (template(), [user(IMAGE)], "a part of type 'image'"),
    (template("m.content | map(attribute='text') | join"), [user(IMAGE)], "part of type 'image'"),
    (template(), [{"role": "user", "text": "Hi"}], '"text"'),
    (template(), [say("assistant", "", refusal="No")], '"refusal"'),
    (template(call="''"), [calling()], "the arguments of a tool call of message 0"),
]


@pytest.mark.parametrize(("source", "chat", "named"), DROPS)
def test_what_a_template_drops(source, chat, named):
    rendered = render(source, CHAT[:2], chat, CHAT[:1], chat)
    assert list(rendered.refused) == [1, 3] and named in rendered.refused[1]
    assert "allow_dropped=True" in rendered.refused[1]
    assert not render(source, chat, allow_dropped=True).refused


@pytest.mark.parametrize("function", [hfplug.chat_fn, hfplug.preference_fn])
def test_the_error_names_the_row_and_the_role(function):
    source = template(of=" if m.role != 'system'")
    chats = [CHAT, [say("system", ""), *CHAT], [say("system", "Be brief"), *CHAT]]
    columns = {"messages": chats, "chosen": chats, "rejected": [c[:-1] + CHAT[1:2] for c in chats]}
    with pytest.raises(ChatError, match="Row 2 .*'system'.*allow_dropped=True"):
        mapped(function(ours(), chat_template=source), **columns)
    assert mapped(function(ours(), chat_template=source, allow_dropped=True), **columns)


def test_dropped_reasoning_is_no_error():
    source = template("m.content.split('</think>')[-1]")
    chat = [user("Hi"), say("assistant", "<think>Hm</think>Ho", reasoning_content="Hm")]
    assert text(source, chat) == "[user]Hi[assistant]Ho"
    as_gpt_oss = template("(m.content or m.thinking) if loop.last or not m.tool_calls")
    assert "Hm" not in text(as_gpt_oss, [user("Hi"), calling(content="Hm"), assistant("Six")])


def test_a_template_that_refuses_other_words():
    source = "{{ raise_exception('Polite?') if 'Please' not in messages[0].content }}"
    source += template(of="[:1]")
    assert list(render(source, [user("Please")], dialogue("Please", "No")).refused) == [1]


RULES = ["m.role != 'tool'", "loop.first or m.role != 'system'", "loop.revindex < 15"]
RULES += ["m.role != 'tool' or loop.first or loop.previtem.role != 'tool'", "true"]


@given(
    st.sampled_from(RULES),
    st.lists(st.lists(st.sampled_from(["system", "user", "tool"]), min_size=1, max_size=18)),
    st.sampled_from([list, pa.array]),
)
def test_a_row_is_refused_exactly_if_its_text_lacks_a_message(rule, roles, store):
    source = template(f"m.content if {rule}")
    chats = [[say(role, f"<{at}>") for at, role in enumerate(own)] for own in roles]
    rendered = render_rows(core_of(ours()), {"messages": store(chats)}, ChatOptions(source))
    texts = [sandbox.render(source, {}, False, chat, False)[0] for chat in chats]
    lacking = [at for at, chat in enumerate(chats) if texts[at].count("<") < len(chat)]
    assert list(rendered.refused) == lacking


BY_WORDS = [
    template(of=" if 'SKIP' not in m.content"),
    template(of=" if m.content != 'SKIP it'"),
    template("m.content if not m.content.endswith(' it')"),
    template("m.content | upper if m.content[0] != 'S'"),
    template("m.content | tojson if 'SKIP' not in m.content"),
    template("m.content.split('SKIP')[0]"),
    template("m.content.replace('SKIP it', '')"),
    "{% set all %}" + template(of=" if 'SKIP' not in m.content") + "{% endset %}{{ all }}",
]


@pytest.mark.parametrize("source", BY_WORDS)
@pytest.mark.parametrize("store", [list, pa.array])
@pytest.mark.parametrize("count", [1, 20])
def test_a_message_that_is_dropped_for_its_words(source, store, count):
    whole, lacking = dialogue('Try "it"', "Done", "it"), dialogue('Try "it"', "SKIP it", "it")
    chats = store([whole] * count + [lacking] * count + [whole])
    refused = render_rows(core_of(ours()), {"messages": chats}, ChatOptions(source)).refused
    assert list(refused) == list(range(count, 2 * count))
    assert all("drops message 1, whose role is 'assistant'" in why for why in refused.values())


def test_a_call_need_not_have_both_a_name_and_arguments():
    refused = render(template(call="''"), [calling({})], [calling()]).refused
    assert list(refused) == [1]
    nameless = say("assistant", "", tool_calls=[{"function": {"arguments": ARGUMENTS}}])
    source = template().replace("{{ c.function.name }} ", "")
    assert text(source, [nameless]) == f"[assistant]{STRING}"


def test_a_repeated_message_that_is_dropped():
    source = template("m.content if loop.first or m.content != loop.previtem.content")
    assert list(render(source, dialogue("Hi", "Ho"), dialogue("Hi", "Hi")).refused) == [1]


def test_a_result_or_a_call_that_is_dropped_for_its_id():
    def trace(call_id, result_id):
        call = calling()["tool_calls"][0] | {"id": call_id}
        result = say("tool", "06:10", tool_call_id=result_id)
        return [say("assistant", "", tool_calls=[call]), result, assistant("It is at 06:10.")]

    source = template(
        "m.content if m.role != 'tool' or m.tool_call_id == loop.previtem.tool_calls[0].id",
        calls="(m.tool_calls or []) | rejectattr('id', 'eq', 'old')",
    )
    refused = render(source, trace("a", "a"), trace("a", "b"), trace("old", "old")).refused
    assert list(refused) == [1, 2]
    assert "message 1, whose role is 'tool'" in refused[1] and "call of message 0" in refused[2]


@pytest.mark.parametrize(
    "content",
    [
        "m.content | upper",
        "m.content | e",
        "m.content | replace('/think', '')",
    ],
)
def test_words_that_are_rewritten_are_not_dropped(content):
    assert not render(template(content), dialogue("a <b> & c", "Yes /think", "/think")).refused


TOOLS = json.dumps([{"type": "function", "function": {"name": "tide"}}])


@pytest.mark.parametrize("start", ["", "{{ tools | tojson if messages[0].role == 'system' }}"])
def test_a_tools_column_that_the_template_drops(start):
    source, listed = start + template(), [say("system", f"You have {TOOLS}"), *CHAT]
    refused = render(source, CHAT, CHAT, CHAT, listed, tools=[None, "[]", TOOLS, TOOLS]).refused
    assert list(refused) == [2] and "drops the row's tools" in refused[2]
    assert not render(source, CHAT, tools=[TOOLS], allow_dropped=True).refused


@pytest.mark.parametrize(("name", "value"), [("system", "Be brief"), ("tools", TOOLS)])
def test_plain_text_has_no_place_for_other_columns(name, value):
    columns = dict.fromkeys(["prompt", "completion", "chosen", "rejected"], ["It is"] * 3)
    columns[name] = [None, "", value]
    assert list(render_rows(core_of(ours()), columns, ChatOptions()).refused) == [2]
    for function in (hfplug.chat_fn, hfplug.preference_fn):
        with pytest.raises(ChatError, match=f'Row 2 .*"{name}".*allow_dropped=True'):
            mapped(function(ours()), **columns)
        assert mapped(function(ours(), allow_dropped=True), **columns)


def test_the_checks_do_not_grow_with_the_rows():
    def renders(count):
        source = f"{{# {count} #}}" + template()
        turns = [[calling({"n": n}, count=1 + n % 2), say("tool", str(n))] for n in range(count)]
        chats = [[user("Go"), *sum(turns[n : n + 20], [])] for n in range(count - 20)]
        with mock.patch.object(sandbox, "render", wraps=sandbox.render) as counted:
            assert not render(source, *chats).refused
        return sum("90417" in str(call) for call in counted.call_args_list)

    assert 0 < renders(25) == renders(60)


@pytest.mark.parametrize("store", [list, pa.array])
@pytest.mark.parametrize("more", [[], [calling()]])
def test_a_system_column(store, more):
    own, brief = say("system", "Be kind"), say("system", "Be brief")
    chats = [CHAT + more, [own, *CHAT], CHAT, CHAT]
    batch = {"messages": store(chats), "System": store(["Be brief", "Be brief", "", None])}
    found = hfplug.chat_fn(ours(), chat_template=PLAIN)(batch)
    assert dict(found) == expected([[brief, *chats[0]], *chats[1:]], chat_template=PLAIN)


@pytest.mark.parametrize("store", [list, pa.array])
def test_a_system_column_fills_an_empty_system_message(store):
    batch = {"messages": store([[say("system", ""), user("Hi")]]), "system": store(["Be brief"])}
    rendered = render_rows(core_of(ours()), batch, ChatOptions(template()))
    assert rendered.texts.strings() == ["[system]Be brief[user]Hi"]
