import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hfplug
from hfplug.arrays.flat import bounds_of
from hfplug.cli.main import main
from hfplug.corpus.stats.assistant import runs_of
from tests import references
from tests.corpus.read.writing import write

MODEL = references.HUB["smollm2"]
MARKED = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% if m.role == 'assistant' %}"
    "{% generation %}{{ m.content }}<|im_end|>{% endgeneration %}"
    "{% else %}{{ m.content }}<|im_end|>{% endif %}{{ '\n' }}{% endfor %}"
)


def chat(turns):
    roles = ["user", "assistant"]
    return [{"role": roles[n % 2], "content": "Où? " * (n + 1) + "ok"} for n in range(turns)]


CHATS = [chat(turns) for turns in (2, 1, 5, 4, 6, 3)]
ROWS = [{"messages": one, "kind": "ab"[n % 2]} for n, one in enumerate([*CHATS, None])]


def with_template(template):
    return hfplug.Tokenizer(references.load("smollm2")._core.source, {"chat_template": template})


@pytest.fixture(scope="module")
def masks():
    options = {"chat_template": MARKED, "return_assistant_tokens_mask": True}
    return references.auto_tokenizer(MODEL).apply_chat_template(CHATS, **options)["assistant_masks"]


@given(st.lists(st.lists(st.booleans(), max_size=6), max_size=6))
def test_runs_stay_within_their_rows(rows):
    found = runs_of(np.array(sum(rows, []), bool), bounds_of(map(len, rows)))
    rebuilt = [[False] * len(row) for row in rows]
    for row, start, end in zip(*found, strict=True):
        rebuilt[row][start:end] = [True] * (end - start)
    assert rebuilt == rows


def test_assistant_tokens_and_what_each_length_loses(masks, tmp_path):
    stats = hfplug.stats(ROWS, with_template(MARKED), column="messages", group_by="kind")
    for part, own in (
        (stats, masks),
        (stats.by_group["b"], masks[1::2]),
        (stats + stats, masks * 2),
    ):
        assert (part.assistant_tokens, part.unmasked_chats) == (sum(map(sum, own)), 0)
        for length in range(1, stats.max + 2):
            assert part.assistant_tokens_lost(length) == sum(sum(mask[length:]) for mask in own)
    stats.save(tmp_path / "stats.json")
    assert hfplug.load_stats(tmp_path / "stats.json") == stats
    assert "assistant tokens lost" in repr(stats)


def test_a_sample_of_chats(masks):
    sample = hfplug.stats(CHATS, with_template(MARKED), sample=0.6).sample
    chosen = [masks[document.row] for document in sample.longest]
    assert 1 < len(chosen) < len(CHATS)
    assert (sample.tokens, sample.assistant_tokens) == (
        sum(map(len, chosen)),
        sum(map(sum, chosen)),
    )


def test_the_command_infers_the_spans(masks, tmp_path, capsys):
    path = write(tmp_path / "chats.jsonl", ROWS)
    assert main(f"stats {path} --column messages -t {MODEL} --max-length 1 --json".split()) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["assistant_tokens"] == sum(map(sum, masks))
    assert printed["truncation"][0]["assistant_tokens_lost"] == printed["assistant_tokens"]


def test_a_template_with_no_sound_spans_is_still_measured():
    stats = hfplug.stats(CHATS[:1], with_template("{{ messages | length }}"), allow_dropped=True)
    assert (stats.tokens, stats.assistant_tokens, stats.unmasked_chats) == (1, None, 1)
    assert "unknown" in next(
        line for line in repr(stats).splitlines() if "assistant tokens " in line
    )


@pytest.mark.parametrize("special", [True, False])
def test_plain_prompts_with_completions(special):
    rows = [{"prompt": "The sky is", "completion": " blue."}]
    stats = hfplug.stats(rows, references.HUB["t5"], add_special_tokens=special)
    (ids,) = references.reference_ids("t5", ["The sky is blue.</s>"], special)
    assert stats.tokens == len(ids) and stats.assistant_tokens


def test_plain_text_has_no_assistant(gpt2):
    stats = hfplug.stats(["Hello"], gpt2)
    assert stats.assistant_tokens is None and "assistant" not in repr(stats)


def test_each_tokenizer_skips_the_chats_that_it_refuses():
    strict = with_template("{{ raise_exception('no') if messages | length > 4 else 'a' }}")
    with pytest.warns(UserWarning, match="skipped 2 bad record"):
        both = hfplug.stats(
            CHATS,
            {"any": with_template(MARKED), "strict": strict},
            skip_bad=True,
            allow_dropped=True,
        )
    assert [(one.documents, one.skipped.count) for one in both.values()] == [(6, 0), (4, 2)]
    assert [document.row for document in both["strict"].longest] == [0, 1, 3, 5]
