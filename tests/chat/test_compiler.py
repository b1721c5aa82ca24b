"""A compiled template gives what Jinja does, for every chat that it takes."""

import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers.utils import chat_template_utils

from hfplug.chat import sandbox, template
from hfplug.chat.compiler import cache, tracing
from hfplug.chat.template import ChatTemplate, Failure
from hfplug.tokenizer import core_of
from tests.chat.chats import CHAT, HARD_CONTENTS, MARKED, contents, dialogue, ours, tool_call, user


@pytest.fixture(autouse=True)
def no_programs():
    template._cache.cache_clear()


def compare(source, chats, spans=None):
    """Check every chat against Jinja, and return how many were compiled."""
    chosen = ChatTemplate(source, spans)
    results, compiled, failures = chosen.render(
        core_of(ours()), dict(enumerate(chats)), [{}] * len(chats)
    )
    for row, chat in enumerate(chats):
        try:
            texts, marks = chat_template_utils.render_jinja_template(
                [chat], chat_template=source, return_assistant_tokens_mask=bool(spans)
            )
        except Exception:
            assert isinstance(failures[row], Failure)
        else:
            assert results[row] == (texts[0], *(e for own in marks for span in own for e in span))
    return len(compiled)


def for_each_message(body):
    return "{% for m in messages %}{% set c = m.content %}" + body + "{% endfor %}"


CHATS = [dialogue(a, b) for a in ["B", "a", "7", *HARD_CONTENTS] for b in ("b", "A", a)]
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
]
UNTRACEABLE = [
    "{{ c in 'abc' }}",
    "{{ {'a': 1}.get(c) }}{{ {c: 1} }}",
    "{{ '{}'.format(c) }}",
    "{{ '{0.t.value}'.format(namespace(t=c)) }}",
    "{{ c.format(1) if c == 'a' else c.format_map }}",
    "{{ messages | map(attribute='content') | min }}",
    "{{ namespace(t=c) }}",
    "{{ (c | safe) + '<' }}",
    "{% for letter in c %}{{ letter }}.{% endfor %}",
    "{% autoescape true %}{{ c }}{% endautoescape %}",
    "{{ [c] | random }}",
    "{{ raise_exception(c) }}",
]


@pytest.mark.parametrize("body", COMPILED)
def test_what_is_compiled(body):
    assert compare(for_each_message(body), CHATS) > len(CHATS) * 0.9


@pytest.mark.parametrize("body", UNTRACEABLE)
def test_what_cannot_be_recorded_goes_to_jinja(body):
    chats = CHATS[:9] if "format_map" not in body else [dialogue("a")]
    assert compare(for_each_message(body), chats) == 0


@pytest.mark.parametrize("body", ["{{ c.split('<')[1] }}", "{{ c[0] }}", "{{ 6 // (c | length) }}"])
def test_a_step_that_fails_for_some_chats(body):
    chats = [dialogue("a<b", "<c")] + CHATS
    assert 0 < compare(for_each_message(body), chats) < len(chats)


def test_contents_of_other_types_in_one_shape():
    values = ["1", 1, 1.0, True, False, 0, None, ["1"], [], {"a": "1"}, {"b": "1"}, [{"a": 2}]]
    source = for_each_message("{{ c }}{{ c is string }}{{ c is true }}{{ c | tojson }}")
    assert compare(source, [[user(value)] for value in values * 2]) == 2 * len(values)


def test_a_number_does_not_pass_for_a_flag():
    source = for_each_message("{{ [true, 1, 1.0][c | length] }}")
    assert compare(source, [[user(text)] for text in ("", "a", "ab")]) == 3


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
    tracing._template.cache_clear()
    assert compare(MARKED, [CHAT], "all") == 0
    tracing._template.cache_clear()


def test_memory_and_tracing_are_bounded_when_no_shape_repeats(monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 50_000)
    chats = [[{"role": f"speaker {number}", "content": "Hi"}] for number in range(1000)]
    assert compare(MARKED, chats) < 200
    assert 0 < template._cache(ChatTemplate(MARKED)).size <= 50_000


literals = st.sampled_from(["''", "'a'", "' '", "'\\n'", "'<'", "'</think>'", "m.role"])
texts = st.recursive(
    st.sampled_from(["c", "ns.t", "messages[0].content", "m.missing"]) | literals,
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


@settings(max_examples=200)
@given(bodies, st.lists(st.builds(dialogue, contents, contents), min_size=6, max_size=6))
def test_random_templates(body, chats):
    source = "{% macro f(t) %}[{{ t }}]{% endmacro %}{% set ns = namespace(t='') %}"
    source += for_each_message(body + "{% generation %}{{ c }}{% endgeneration %}") + "{{ ns.t }}"
    compare(source, chats, "all")
