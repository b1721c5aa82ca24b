"""A compiled template gives what Jinja does, for every chat that it takes."""

import copy
import datetime
import enum
from functools import partial
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers.utils import chat_template_utils

from hfplug.chat import sandbox, template
from hfplug.chat.compiler import compile_template, is_plain
from hfplug.chat.template import ChatTemplate, Failure
from hfplug.tokenizer import core_of
from tests.chat.chats import CHAT, HARD_CONTENTS, MARKED, contents, dialogue, ours, tool_call, user


def compare(source, chats, spans=None, **variables):
    """Check every chat against Jinja, unrolled and not, and return how many were compiled."""
    if program := compile_template(source):
        program.is_checked = True  # or a fault would only send the chats to Jinja
    render = partial(ChatTemplate(source, spans).render, core_of(ours()), dict(enumerate(chats)))
    ways = []
    for fewest in (1, len(chats) + 1):
        with mock.patch.object(template, "_FEWEST_TO_UNROLL", fewest):
            ways.append(render([variables] * len(chats)))
    for row, chat in enumerate(chats):
        try:
            texts, marks = chat_template_utils.render_jinja_template(
                [chat], chat_template=source, return_assistant_tokens_mask=bool(spans), **variables
            )
        except Exception:
            assert all(isinstance(way.failures[row], Failure) for way in ways)
        else:
            right = (texts[0], *(edge for own in marks for span in own for edge in span))
            assert [way.results[row] for way in ways] == [right, right]
    return len(ways[0].compiled)


def for_each_message(body):
    """Transformers 4 loses a mark at the very start of a text."""
    return "^{% for m in messages %}{% set c = m.content %}" + body + "{% endfor %}"


CHATS = [dialogue(a, b) for a in ["B", "a", "7", *HARD_CONTENTS] for b in ("b", a)]
COMPILED = [
    "{{ c | trim ~ 1 ~ none ~ missing }}",
    "{{ c.split('</think>')[-1].lstrip('\\n') if '</think>' in c else c }}",
    "{{ c | length }} {{ c | length > 3 }} {{ c[1:-1] }} {{ c[:(c | length) // 2] }}",
    "{{ c | tojson }}{{ m | tojson(indent=2) }}{{ [c, m] }}{{ m | string }}",
    "{{ c or 'none' }}{{ c | default('empty', true) }}{{ c.text | default('no text') }}",
    "{{ c is string }}{{ c is mapping }}{{ c is iterable }}{{ c is lower }}{{ c is sameas false }}",
    "{{ c in ['a', 'B'] }}{{ c == messages[0].content }}{{ m == messages[-1] }}{{ 'a' < c }}",
    "{{ messages | map(attribute='content') | map('upper') | join(', ') }}",
    "{{ messages | selectattr('content') | list | length }}",
    "{{ [c, 'a'] | sort }}{{ [c, 'B'] | max }}{{ '-'.join([c, c]) }}{{ '<%s>' % c }}{{ c * 2 }}",
    "{% set ns = namespace(t='') %}{% for p in c.split('<') %}{% set ns.t = ns.t + p | trim %}"
    "{% endfor %}{{ ns.t }}",
    "{% macro show(t) %} {{ t }} {% endmacro %}{{ show(c) | trim | length }}",
    "{% filter upper %}x{{ c }}{% endfilter %}{% if not c %}{% break %}{% endif %}",
    "{{ c | replace('a', c) }}{{ c | int }}{{ c.startswith(('<', ' ')) }}{{ c['upper']() }}",
    "{{ {'a': 1}.get(c) }}{{ {c: 1} }}{{ '{}'.format(c) }}{{ (c | safe) + '<' }}",
    "{{ (c | safe) | trim + '<' }}{{ (c | safe).strip() + '<' }}{{ c | trim('a') }}",
    "{{ m.items is callable }}{{ m['keys'] is defined }}{{ {'get': 1}['get'] }}{{ m.get('a', 1) }}",
    "{% set n = namespace(t=c) %}{% set n.items = 1 %}{{ n }}{{ n.items }}{{ n['t'] }}{{ n.u }}",
    "{{ loop.index }}{{ loop.revindex }}{{ loop.revindex0 }}{{ loop.length }}{{ loop.first }}"
    "{{ loop.last }}{{ loop.previtem }}{{ loop.nextitem is defined }}",
    "{{ loop }}{{ loop.cycle(1, 2) }}{{ loop.changed(c) }}{{ loop.depth }}",
    "{% for k, v in m | items if v %}{{ k }}{{ loop.last }}{% else %}-{% endfor %}",
    "{% for x in [[c], c] recursive %}{{ x if x is string else loop(x) }}{% endfor %}",
    "{% for i in range(2) %}{% if i %}{% continue %}{% endif %}{{ messages[i].role }}{% endfor %}",
    "{% macro f(a, b=2) %}{{ a }}{{ b }}{{ varargs }}{{ kwargs }}{{ caller(1) }}{% endmacro %}"
    "{% call(x) f(c, z=3) %}{{ x }}{{ c }}{% endcall %}",
    "{% if loop.first %}{% set x = 1 %}{% endif %}{{ x }}{% with c = 2 %}{{ c }}{% endwith %}",
    "{% set t = c %}{% set out = 1 %}{{ t.role }}{{ t }}{{ out }}{{ resolve }}{{ environment }}",
]
LEFT_TO_JINJA = [
    "{% autoescape true %}{{ c }}{% endautoescape %}",
    "{% block b %}x{% endblock %}{{ self.b() }}",
    "{{ m is sameas messages[0] }}",
    "{% set n = namespace({'t': 1}) %}{% set n.t = c %}{{ n.t }}",
    "{{ raise_exception(c) }}",
]
# The sandbox refuses these, or hides what they ask for.
CONFINED = [
    *(
        "{{ c.__class__ }}",
        "{{ c['__class__'] }}",
        "{{ m.__class__.__name__ }}",
        "{{ m.pop('role') }}",
    ),
    *("{{ m['clear']() }}", "{{ messages.append(1) }}", "{{ '{0.__class__}'.format(c) }}"),
    *("{{ loop._items }}", "{{ loop.over }}", "{{ loop['index0'] }}{{ loop | attr('_items') }}"),
    *("{{ namespace().__dict__ }}", "{{ raise_exception.__globals__ }}", "{{ range(10 ** 6) }}"),
    *("{{ c.strip.__self__ }}", "{% set n = namespace() %}{% set n.__class__ = 1 %}{{ n }}"),
    *(
        "{{ c._value }}{{ c['_recorder'] }}",
        "{% set m.content = 1 %}",
        "{% set raise_exception.x %}1{% endset %}",
        "{{ namespace(_a=1) }}",
    ),
]


@pytest.mark.parametrize("body", COMPILED)
def test_what_is_compiled(body):
    assert compare(for_each_message(body), CHATS) == len(CHATS)


UNROLLED = [
    "{{ '<' + c | trim + '>' ~ c ~ 1 }}",
    "{{ c.split('</think>')[-1].lstrip('\\n') if '</think>' in c else c.strip() }}",
    "{{ c if c is string and c is iterable and c is not mapping }}{{ c.startswith(('<', ' ')) }}",
    "{{ c or 'none' }}{{ c == messages[0].content }}{{ m == messages[-1] }}{{ c.text }}",
    "{% macro show(t) %} {{ t }} {% endmacro %}{{ show(c) | trim | upper }}{{ c.replace('a', c) }}",
]


@pytest.mark.parametrize("body", UNROLLED)
def test_what_is_unrolled(body):
    source = for_each_message("{% generation %}" + body + "{% endgeneration %}")
    unrolled = compile_template(source).unroll({}, dialogue("a", "b"), False, False)
    assert unrolled.render("x ", "y")[:2] == sandbox.render(
        source, {}, False, dialogue("x ", "y"), False, True
    )
    assert compare(source, CHATS, "all") == len(CHATS)


@pytest.mark.parametrize(
    "expression",
    [
        "c | length",
        "c | tojson",
        "c | int",
        "c | first",
        "c in 'abc'",
        "{'a': 1}[c]",
        "[c] | random",
    ],
)
def test_what_a_symbol_cannot_follow_is_not_unrolled(expression):
    program = compile_template(for_each_message(f"{{{{ {expression} }}}}"))
    assert program.unroll({}, dialogue("7", "a"), False, False) is None


def test_an_unrolled_template_is_reused_only_where_it_fits():
    body = "{{ note }}{{ m.role }}{% if 'x' in c %}!{% endif %}{{ c }}{{ add_generation_prompt }}"
    source = for_each_message(body)
    unroll = compile_template(source).unroll
    first = unroll({"note": 1}, dialogue("a", "b"), False, False)
    assert unroll({"note": 1}, dialogue("c", "d"), False, False) is first
    for note, chat, prompted in [
        (True, dialogue("a", "b"), False),
        (1, dialogue("a", "x"), False),
        (1, [user("a"), user("b")], False),
        (1, dialogue("a", "b"), True),
    ]:
        found = unroll({"note": note}, chat, prompted, False).render(*(m["content"] for m in chat))
        assert found[:2] == sandbox.render(source, {"note": note}, False, chat, prompted)


def test_an_unrolled_template_does_not_keep_the_date():
    program = compile_template("{{ strftime_now('%Y') }}" + for_each_message("{{ c }}"))
    first, again = (program.unroll({}, dialogue("a", "b"), False, False) for _ in range(2))
    assert first is not again


@pytest.mark.parametrize("body", LEFT_TO_JINJA)
def test_what_is_left_to_jinja(body):
    assert compare(for_each_message(body), CHATS[:3]) == 0


@pytest.mark.parametrize("body", CONFINED)
def test_a_template_reaches_no_more_than_in_the_sandbox(body):
    chat = copy.deepcopy(CHAT)
    compare(for_each_message(body), [chat])
    assert chat == CHAT


def test_only_plain_data_reaches_a_compiled_template():
    class Word(enum.StrEnum):
        YES = "yes"

    source = for_each_message("{{ c }}{{ extra }}")
    chats = [[user(content)] for content in ("a", Word.YES, [{"deep": [b"bytes"]}], {Word.YES: 1})]
    assert compare(source, chats) == 1
    assert compare(source, chats[:1], extra=[Word.YES]) == 0
    assert compare(source, chats[:1], tools=["not a schema"]) == 0
    holds_itself = []
    holds_itself += [holds_itself] * 2
    assert not is_plain(holds_itself)


def test_reasoning_has_the_names_that_transformers_gives_it():
    source = for_each_message("{{ m }}")
    assert compare(source, [[user("?") | {"reasoning": "Hm."}], CHAT]) == 2


def test_a_template_is_not_compiled_if_jinja_disagrees(monkeypatch):
    monkeypatch.setattr(sandbox, "render", lambda *_: ("another text", []))
    found = ChatTemplate("{{ 'never seen' }}").render(core_of(ours()), {0: CHAT}, [{}])
    assert found.results == {0: ("another text",)} and not found.compiled


@pytest.mark.parametrize("body", ["{{ c.split('<')[1] + c }}", "{{ 6 // (c | length) }}"])
def test_a_template_that_fails_for_some_chats(body):
    chats = [dialogue("a<b", "<c")] + CHATS
    assert 0 < compare(for_each_message(body), chats) < len(chats)


def test_contents_of_other_types():
    values = ["1", 1, 1.0, True, False, 0, None, ["1"], [], {"a": "1"}, {"b": "1"}, [{"a": 2}]]
    source = for_each_message("{{ c }}{{ c is string }}{{ c is true }}{{ c | tojson }}")
    assert compare(source, [[user(value)] for value in values * 2]) == 2 * len(values)


def test_tool_calls():
    chats = [[user("?"), tool_call(city=city, days=len(city))] for city in HARD_CONTENTS]
    assert compare(MARKED, chats, "all") == len(chats)


def test_marks_inside_a_macro_are_misplaced_as_in_transformers():
    source = "{% macro f(t) %}<{% generation %}{{ t }}{% endgeneration %}>{% endmacro %}"
    assert compare(source + for_each_message("{{ f(c) }}"), CHATS, "all") == len(CHATS)


def test_the_date_is_read_anew(monkeypatch):
    source = "{{ strftime_now('%Y') }}" + for_each_message("{{ c }}")
    assert compare(source, [CHAT]) == 1

    class Later(datetime.datetime):
        @classmethod
        def now(cls):
            return cls(2999, 1, 1)

    monkeypatch.setattr(chat_template_utils, "datetime", Later)
    assert compare(source, [CHAT]) == 1


def test_without_the_internals_of_transformers_all_goes_to_jinja(monkeypatch):
    assert sandbox.environment() is not None
    monkeypatch.setattr(sandbox, "environment", lambda: None)
    assert compare(MARKED + "never seen", [CHAT], "all") == 0


literals = st.sampled_from(["''", "'a'", "' '", "'\\n'", "'<'", "'</think>'", "m.role"])
texts = st.recursive(
    st.sampled_from(["c", "ns.t", "messages[0].content", "m.missing", "loop.last"]) | literals,
    lambda text: st.builds(
        str.format,
        st.sampled_from(
            [
                *("({} + {})", "({} ~ {})", "({} or {})", "({} and {})", "({} | trim)"),
                *("({} | upper)", "({} | tojson)", "({} | default({}, true))", "{}.strip({})"),
                *("{}.split({})[0]", "{}.split({})[-1]", "{}.partition({})[2]", "{}[1:]", "{}[-1]"),
                *("{}.replace({}, 'x')", "([{}, {}] | join('/'))", "f({})", "({} | length)"),
                *("({} in {})", "({} == {})", "({} is string)", "{}.endswith({})", "(not {})"),
                *("([{}, {}] | sort | first)", "({} | e)", "({} | list)", "[{}, {}]"),
            ]
        ),
        text,
        text,
    ),
    max_leaves=4,
)
bodies = st.recursive(
    st.builds(
        str.format,
        st.sampled_from(["{{{{ {} }}}}", "{{% set ns.t = {} %}}", "{{% set c = {} %}}", " x\n"]),
        texts,
    ),
    lambda body: st.builds(
        str.format,
        st.sampled_from(
            [
                "{0}{1}",
                "{{% if {2} %}}{0}{{% else %}}{1}{{% endif %}}",
                "{{% generation %}}{0}{{% endgeneration %}}{1}",
                "{{% set c %}}{0}{{% endset %}}{1}",
                "{{% for c in ({2} ~ '').split(' ') %}}{0}{{% endfor %}}",
            ]
        ),
        body,
        body,
        texts,
    ),
    max_leaves=4,
)


@settings(max_examples=100)
@given(bodies, st.lists(st.builds(dialogue, contents, contents), min_size=3, max_size=3))
def test_random_templates(body, chats):
    source = "{% macro f(t) %}[{{ t }}]{% endmacro %}{% set ns = namespace(t='') %}"
    source += for_each_message(body + "{% generation %}{{ c }}{% endgeneration %}") + "{{ ns.t }}"
    compare(source, chats, "all")
