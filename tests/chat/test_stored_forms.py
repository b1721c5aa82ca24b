"""However a chat is stored, it gives the ids of the clean one."""

import json
from functools import partial

import datasets
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hfplug
from hfplug.chat import ChatError, ChatOptions, encode_chats, is_chat, render_rows
from hfplug.chat.columns import read_chats
from hfplug.chat.plain import PlainChats
from hfplug.tokenizer import core_of
from tests.chat.chats import CHAT, assistant, expected, mapped, ours, tokenizer, tool_call, user

DUMP = "{{ messages | tojson(sort_keys=true) }}{{ tools | tojson(sort_keys=true) }}{{ mood }}"
CALLS = [
    [user("Rain?"), tool_call(city="Oslo"), {"role": "tool", "name": "f", "content": "No"}],
    [user("When?"), tool_call(day=2, where={"lat": 1.5})],
    [user("Where?"), tool_call(where={"name": "Oslo"})],
]
SHAREGPT = [
    {"from": {"user": "human", "assistant": "gpt"}[m["role"]], "value": m["content"]} for m in CHAT
]


def render(chats, options, **beside):
    return render_rows(core_of(ours()), {"messages": chats, **beside}, options)


def texts(chats, tools=None, variables=None):
    rendered = render(chats, ChatOptions(DUMP), tools=tools, chat_template_kwargs=variables)
    assert not rendered.refused
    return rendered.texts.strings()


def right(chats, **options):
    return tokenizer().apply_chat_template(chats, chat_template=DUMP, tokenize=False, **options)


def json_feature():
    return datasets.Json() if hasattr(datasets, "Json") else pytest.skip("datasets has no Json")


def as_json_features(chats):
    features = datasets.Features({"messages": [json_feature()]})
    return datasets.Dataset.from_dict({"messages": chats}, features=features).data["messages"]


FORMS = {
    "python": list,
    "arrow": pa.array,
    "sliced chunks": lambda chats: pa.chunked_array(
        [pa.array(chats)[i : i + 1] for i in range(len(chats))]
    ),
    "python from arrow": lambda chats: pa.array(chats).to_pylist(),
    "json strings": lambda chats: pa.array(map(json.dumps, chats)),
    "json messages": lambda chats: pa.array([list(map(json.dumps, chat)) for chat in chats]),
    "json features": as_json_features,
}


@pytest.mark.parametrize("form", FORMS)
def test_forms(form):
    assert texts(FORMS[form](CALLS)) == right(CALLS)
    assert texts(FORMS[form]([SHAREGPT])) == right([CHAT])


def test_arrays_in_a_pandas_column():
    chats = [[user("Rain?"), tool_call(city="Oslo")], [user("?"), tool_call(towns=["a", "b"])]]
    assert texts(pa.array(chats).to_pandas()) == right(chats)


@pytest.mark.parametrize("form", ["python", "json strings", "json features"])
def test_a_null_that_the_user_wrote_stays(form):
    chats = [[user("Rain?"), tool_call(city=None)]]
    assert texts(FORMS[form](chats)) == right(chats)


def test_json_fields_inside_messages():
    chats = [[user("Hi"), assistant([{"type": "text", "text": "Hello"}])]]
    message = {"role": datasets.Value("string"), "content": json_feature()}
    features = datasets.Features({"messages": datasets.List(message)})
    ds = datasets.Dataset.from_dict({"messages": chats}, features=features)
    assert texts(ds.data["messages"]) == right(chats)


@pytest.mark.parametrize("form", ["arrow", "python from arrow", "json strings"])
def test_tools_and_variables_row_by_row(form):
    tools = [[{"name": "a", "parameters": {"x": 1}}], [{"name": "b", "parameters": {"y": 2}}], []]
    variables = [{"mood": "calm"}, {"other": 1}, {"mood": "glad"}]
    found = texts(FORMS[form](CALLS), FORMS[form](tools), FORMS[form](variables))
    rows = zip(CALLS, tools, variables, strict=True)
    assert found == [right(chat, tools=own or None, **given) for chat, own, given in rows]


def in_parts(chat):
    return [m | {"content": [{"type": "text", "text": m["content"]}]} for m in chat]


def test_text_parts():
    source = (
        "{% for m in messages %}{% for p in m.content %}{{ p | dictsort }}{% endfor %}{% endfor %}"
    )
    chats = [in_parts(CHAT), [user([{"type": "image", "url": "x"}])]]
    found = mapped(hfplug.chat_fn(ours(), chat_template=source), messages=chats)
    assert found == expected(chats, chat_template=source)


def test_text_parts_are_joined_for_a_template_that_refuses_them():
    source = "{% for m in messages %}{{ m.role + m.content }}{% endfor %}"
    found = mapped(hfplug.chat_fn(ours(), chat_template=source), messages=[in_parts(CHAT)])
    assert found == expected([CHAT], chat_template=source)


@pytest.mark.parametrize("chat", [in_parts(CHAT), in_parts(CHAT[:1]) + CHAT[1:]])
def test_text_parts_that_the_template_prints_as_lists(chat):
    assert dict(hfplug.chat_fn(ours())({"messages": [chat]})) == expected([CHAT])


def test_bad_rows_are_reported_and_the_others_rendered():
    source = "{{ raise_exception('Too long') if messages | length > 2 }}{{ messages[0].content }}"
    chats = [[user("a")], None, [], CHAT, "words", [{"text": "?"}], [user("\ud800")], [user("b")]]
    rendered = render(chats, ChatOptions(source))
    assert rendered.texts.strings() == ["a", "", "", "", "", "", "", "b"]
    assert rendered.nulls.nonzero()[0].tolist() == [1]
    causes = {3: "Too long", 4: "plain text", 5: 'no "role"', 6: "surrogate"}
    assert rendered.refused.keys() == causes.keys()
    assert all(cause in rendered.refused[row] for row, cause in causes.items())


def test_is_chat():
    assert all(map(is_chat, [CHAT, SHAREGPT, json.dumps(CHAT), list(map(json.dumps, CHAT))]))
    assert not any(map(is_chat, ["Hi", "[1] A note", "[]", ["a"], [{"text": "a"}], 3, CHAT[0]]))


def test_a_slice_is_those_rows_rendered_alone():
    core, options = core_of(ours()), ChatOptions(spans="all", sanitize_control_tokens=True)
    chats = [CHAT, "words", None, CALLS[0], [user("é"), assistant("<|im_end|>")], CHAT]
    part, alone = (
        render(chats, options).slice(1, 5),
        render(chats[1:5], options),
    )
    assert (part.refused, part.nulls.tolist()) == (alone.refused, alone.nulls.tolist())
    (rows, mask), (right_rows, right_mask) = encode_chats(core, part), encode_chats(core, alone)
    assert rows.ids.tolist() == right_rows.ids.tolist() and mask.tolist() == right_mask.tolist()


def test_arrow_maps():
    chats = pa.array([CHAT], pa.list_(pa.map_(pa.string(), pa.string())))
    assert texts(chats) == right([CHAT])


def test_a_null_default_in_tools_from_json_lines():
    tools = [{"name": "f", "parameters": {"unit": {"type": "string", "default": None}}}]
    assert texts([CHAT, CALLS[0]], [tools] * 2) == right([CHAT, CALLS[0]], tools=tools)


def test_numpy_values():
    chats = [[user("When?"), tool_call(day=2, hours=[1, 2])]]
    ds = datasets.Dataset.from_dict({"messages": chats}).with_format("numpy")
    rendered = render(ds[:]["messages"], ChatOptions(DUMP))
    assert rendered.texts.strings() == right(chats)


def tool(**properties):
    return {"name": "f", "parameters": {"properties": properties}}


@pytest.mark.parametrize("form", ["python", "python from arrow", "json strings"])
@pytest.mark.parametrize("convert", [pa.Array.to_pylist, pa.Array.to_pandas])
def test_filled_tools_and_variables_beside_chats_of_any_form(form, convert):
    tools = [[tool(a={"type": "string"})], [tool(b={"type": "string", "default": "x"})]]
    tools.append([tool(b={"type": "string"})])
    chats, variables = [CALLS[0], CHAT, CHAT], [{"mood": "calm"}, {"other": "a"}, {"other": "b"}]
    found = texts(FORMS[form](chats), convert(pa.array(tools)), convert(pa.array(variables)))
    rows = zip(chats, tools, variables, strict=True)
    assert found == [right(chat, tools=own, **given) for chat, own, given in rows]


def test_null_arguments_in_messages_that_have_the_same_keys():
    chat = [user("Rain?"), tool_call(city=None), tool_call(day=None, hour=2)]
    filled = [{"content": None, "tool_calls": None} | message for message in chat]
    assert texts([filled]) == right([chat])


def test_integers_that_pandas_made_floats():
    with pytest.raises(ChatError, match="Row 1 .* make 2.0 of 2.* arrow format"):
        hfplug.chat_fn(ours())(pa.table({"messages": CALLS}).to_pandas())


TURNS = st.tuples(st.sampled_from(["user", "assistant"]), st.text(max_size=4))


@given(
    st.lists(st.lists(TURNS, min_size=1, max_size=4), max_size=5),
    st.permutations(["role", "content"]),
    st.sampled_from([pa.string(), pa.large_string()]),
    st.integers(0, 3),
)
def test_plain_chats_are_read_without_their_dicts(turns, keys, text, cut):
    kind = pa.list_(pa.struct([(key, text) for key in keys]))
    array = pa.array([[{"role": r, "content": c} for r, c in chat] for chat in turns], kind)
    column = pa.chunked_array([array[cut:], array[:cut]])
    chats, template = column.to_pylist(), "{% for m in messages %}{{ m | tojson }}{% endfor %}"
    assert isinstance(read_chats(column).stored, PlainChats) == bool(chats)
    rendered = render(column, ChatOptions(template))
    apply = partial(tokenizer().apply_chat_template, chat_template=template, tokenize=False)
    assert rendered.texts.strings() == list(map(apply, chats))


@pytest.mark.parametrize("odd", [None, [], [None], [user(None)], [{"role": "GPT", "content": ""}]])
def test_one_odd_row_sends_a_column_the_general_way(odd):
    found, expected = read_chats(pa.array([CHAT, odd])), read_chats([CHAT, odd])
    assert found.stored == expected.stored and found.refused.keys() == expected.refused.keys()
