"""Every chat template that TRL ships. They are read from the installed package."""

from importlib.util import find_spec
from pathlib import Path

import pytest

from hfplug.chat import ChatOptions, encode_chats, render_rows, sandbox
from hfplug.tokenizer import core_of
from tests.chat.chats import HARD_CONTENTS, assistant, dialogue, ours, tokenizer, user

FOLDER = Path(find_spec("trl").origin).parent / "chat_templates"
TEMPLATES = {path.stem: path.read_text("utf-8") for path in sorted(FOLDER.glob("*.jinja"))}
PAIRS = [
    n for n in TEMPLATES if f"{n}_training" in TEMPLATES and not sandbox.has_marks(TEMPLATES[n])
]

SYSTEM = {"role": "system", "content": "Be brief."}
FUNCTION = {"name": "forecast", "arguments": {"city": "Oslo"}}
CALL = assistant("") | {
    "tool_calls": [{"id": "abcdefghi", "type": "function", "function": FUNCTION}]
}
RESULT = {"role": "tool", "name": "forecast", "tool_call_id": "abcdefghi", "content": "Rain"}


def for_template(name, chats):
    """Templates for images take contents only as lists of parts."""
    if not name.startswith(("idefics", "llava", "smolvlm")):
        return chats
    return [[m | {"content": [{"type": "text", "text": m["content"]}]} for m in c] for c in chats]


def test_there_are_templates():
    assert len(TEMPLATES) >= 200 and len(PAIRS) >= 70


@pytest.mark.parametrize("name", TEMPLATES)
def test_ids_and_marked_masks(name, hard_texts):
    source, core = TEMPLATES[name], core_of(ours())
    # Each template gets all the hard contents, and its turn's share of the hard texts.
    share = hard_texts[list(TEMPLATES).index(name) % 20 :: 20]
    texts = HARD_CONTENTS + [text[:300] for text in share]
    texts = texts[:: 1 if name.endswith("_training") else -1]
    chats = [dialogue(a, b) for a, b in zip(texts[::2], texts[1::2], strict=False)]
    short = len(chats)
    chats += [[SYSTEM, *dialogue(text, text, "And?", text)] for text in HARD_CONTENTS[3:7:3]]
    chats = for_template(name, [*chats, [user("Rain?"), CALL, RESULT, assistant("Yes")]])
    marked = sandbox.has_marks(source)
    rendered = render_rows(
        core, {"messages": chats}, ChatOptions(source, "all" if marked else None)
    )
    rows, mask = encode_chats(core, rendered)
    options = {"chat_template": source, "return_assistant_tokens_mask": marked}
    for row, chat in enumerate(chats):
        own = slice(*rows.bounds[row : row + 2])
        if row in rendered.refused:
            with pytest.raises(Exception) as error:
                tokenizer().apply_chat_template(chat, **options)
            assert str(error.value) in rendered.refused[row]
            continue
        right = tokenizer().apply_chat_template(chat, return_dict=True, **options)
        assert rows.ids[own].tolist() == right["input_ids"]
        assert not marked or mask[own].tolist() == right["assistant_masks"]
    assert all(rendered.compiled[row] or row in rendered.refused for row in range(short))


def trained(name, chat):
    """The text, and each run of characters that is trained on, less white space at its ends."""
    options = ChatOptions(TEMPLATES[name], "all")
    rendered = render_rows(core_of(ours()), {"messages": for_template(name, [chat])}, options)
    assert not rendered.unmasked
    text, runs = rendered.texts.strings()[0], []
    for start, end in rendered.spans_of(0):
        if runs and runs[-1][1] == start:
            start = runs.pop()[0]
        runs.append((start, end))
    return text, [run for start, end in runs if (run := text[start:end].strip())]


def as_in_trl(name, runs):
    """The differences from TRL's marks, which docs/chat.md explains."""
    if name in ("phi3", "phi3_5", "phi4_mini", "phi4_mini_reasoning"):
        return [*runs, tokenizer().eos_token]
    if name.startswith("nemotron"):
        return ["<think>" + run for run in runs]
    if name.startswith("deepseekv4"):
        return [*(run.removeprefix("</think>") for run in runs[:-1]), runs[-1]]
    return runs


@pytest.mark.parametrize("name", PAIRS)
def test_inferred_spans_against_the_training_template(name):
    chat = dialogue("One?", "First.", "Two?", "Second.")
    _, runs = trained(name, chat)
    assert [[m["content"] for m in chat if m["content"] in run] for run in runs] == [
        ["First."],
        ["Second."],
    ]
    # Some training templates write the history otherwise, but none does so with a single turn.
    for turns in (chat[:2], chat):
        (text, runs), (marked_text, marked) = (
            trained(name, turns),
            trained(f"{name}_training", turns),
        )
        if text == marked_text:
            assert "".join(as_in_trl(name, runs)) == "".join(marked).replace(
                "\n<|im_end|>", "<|im_end|>"
            )
