"""Every chat template that TRL ships. They are read from the installed package."""

import json
import random
import re
from importlib.util import find_spec
from pathlib import Path

import pytest

from hfplug.chat import ChatOptions, encode_chats, render_rows
from hfplug.chat.rendering import render_as_given
from hfplug.tokenizer import core_of
from tests.chat.chats import HARD_CONTENTS, assistant, dialogue, ours, tokenizer, user

FOLDER = Path(find_spec("trl").origin).parent / "chat_templates"
TEMPLATES = {path.stem: path.read_text("utf-8") for path in sorted(FOLDER.glob("*.jinja"))}
MARK = re.compile(r"{%-?\s*generation\s*-?%}")
REASONING = re.compile(r"[^<]*</think>$")
UNMARKED_REASONING = ("qwen3_5_nothink", "minicpmv4_7")  # which their prompts turn off
PAIRS = [n for n in TEMPLATES if f"{n}_training" in TEMPLATES and not MARK.search(TEMPLATES[n])]

CITY = {"city": {"type": "string", "description": "Where"}}
PARAMETERS = {"type": "object", "properties": CITY, "required": ["city"]}
FUNCTION = {"name": "forecast", "description": "The weather", "parameters": PARAMETERS}
TOOLS = [{"type": "function", "function": FUNCTION}]


def random_trace(generator, words):
    """One or two questions, each with rounds of calls before its answer."""

    def word():
        return generator.choice(words)

    def turn(content):
        return assistant(content) | generator.choice([{}, {"reasoning_content": word()}])

    chat = generator.choice([[], [{"role": "system", "content": word()}]])
    for _ in range(generator.randint(1, 2)):
        chat.append(user(word()))
        for _ in range(generator.randint(0, 2)):
            ids = [f"call{len(chat):03}{n:02}" for n in range(generator.choice([1, 1, 2]))]
            function = {"name": "forecast", "arguments": {"city": word(), "days": [1, 2.5, None]}}
            calls = [{"id": id, "type": "function", "function": function} for id in ids]
            chat.append(turn(generator.choice(["", word()])) | {"tool_calls": calls})
            answer = {"role": "tool", "name": "forecast", "content": word()}
            chat += [answer | {"tool_call_id": id} for id in ids]
        chat.append(turn(word()))
    return chat


def for_template(name, chats):
    """Templates for images take contents only as parts, and some take arguments only as JSON."""
    chats = json.loads(json.dumps(chats))
    for message in (message for chat in chats for message in chat):
        if name.startswith(("idefics", "llava", "smolvlm")):
            message["content"] = [{"type": "text", "text": message["content"]}]
        if name.startswith(("deepseekv3", "deepseek_r1")):
            for call in message.get("tool_calls", ()):
                call["function"]["arguments"] = json.dumps(call["function"]["arguments"])
    return chats


def test_there_are_templates():
    assert len(TEMPLATES) >= 200 and len(PAIRS) >= 70


def check_ids_and_marks(name, hard_texts):
    source, core = TEMPLATES[name], core_of(ours())
    # Each template gets all the hard contents, and its turn's share of the hard texts.
    share = hard_texts[list(TEMPLATES).index(name) % 20 :: 20]
    texts = HARD_CONTENTS + [text[:300] for text in share]
    generator = random.Random(name)
    generator.shuffle(texts)
    chats = [dialogue(a, b) for a, b in zip(texts[::2], texts[1::2], strict=False)]
    chats = for_template(name, chats + [random_trace(generator, texts) for _ in range(3)])
    marked = bool(MARK.search(source))
    rendered = render_as_given(core, chats, ChatOptions(source, "marks", {"tools": TOOLS}))
    rows, mask = encode_chats(core, rendered)
    options = {"chat_template": source, "return_assistant_tokens_mask": marked, "tools": TOOLS}
    for row, chat in enumerate(chats):
        own = slice(*rows.bounds[row : row + 2])
        if row in rendered.refused:
            with pytest.raises(Exception) as error:
                tokenizer().apply_chat_template(chat, **options)
            assert str(error.value) in rendered.refused[row]
            continue
        right = tokenizer().apply_chat_template(chat, return_dict=True, **options)
        assert rendered.compiled[row]
        assert rows.ids[own].tolist() == right["input_ids"]
        assert not marked or mask[own].tolist() == right["assistant_masks"]


def trained(name, chats):
    """Each chat's text, and the places in it that are trained."""
    options = ChatOptions(TEMPLATES[name], "all", {"tools": TOOLS}, allow_dropped=True)
    rendered = render_rows(core_of(ours()), {"messages": chats}, options)
    assert not rendered.unmasked
    return [
        (text, {at for start, end in rendered.spans_of(row) for at in range(start, end)})
        for row, text in enumerate(rendered.texts.strings())
    ]


def runs(text, places):
    """The runs of characters at these places, without white space."""
    kept = "".join(c if at in places else "\0" for at, c in enumerate(text) if not c.isspace())
    return set(kept.split("\0")) - {""}


def only_in_marks(name):
    """What TRL's marks cover besides, which docs/chat.md explains."""
    if name.startswith("phi"):
        return {tokenizer().eos_token}
    if name.startswith("gemma4"):
        return {"<|channel>thought"}
    return {"<think>"} if name.startswith(("nemotron", "deepseek")) else set()


def check_turns(name):
    generator = random.Random(name)
    plain = dialogue("One?", "First.", "Two?", "Second.")
    words = ["Rain", "Sun and wind.", "À 東京", "a\nb"]
    chats = [plain, plain[:2], *(random_trace(generator, words) for _ in range(6))]
    found, marked = trained(name, chats), trained(f"{name}_training", chats)
    text, places = found[0]
    own = ["".join(m["content"] for m in plain if m["content"] in r) for r in runs(text, places)]
    assert sorted(own) == ["First.", "Second."]
    for (text, places), (marked_text, marks) in zip(found, marked, strict=True):
        if text == marked_text:  # some training templates write the history otherwise
            extra = runs(text, places - marks)
            assert not extra or (name in UNMARKED_REASONING and all(map(REASONING.match, extra)))
            assert runs(text, marks - places) <= only_in_marks(name)


@pytest.mark.parametrize("name", [name for name in TEMPLATES if not name.endswith("_training")])
def test_a_template_and_its_training_variant(name, hard_texts):
    """All at once, while they are still compiled."""
    check_ids_and_marks(name, hard_texts)
    if f"{name}_training" in TEMPLATES:
        check_ids_and_marks(f"{name}_training", hard_texts)
    if name in PAIRS:
        check_turns(name)
