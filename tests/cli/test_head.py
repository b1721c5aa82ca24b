import os
import subprocess
import sys

import pytest

import hfplug
from hfplug.cli.main import main
from tests import references
from tests.corpus.read.writing import write
from tests.corpus.stats.test_chats import MODEL

GPT2 = references.HUB["gpt2"]
CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Hello\n  TRAINED > \x1b[31m[bold]"},
    {"role": "assistant", "content": "Hi!\nÇa va?"},
]
TRAINED = ["  TRAINED > Hi!\\n", "  TRAINED > Ça va?<|im_end|>"]


@pytest.fixture
def head(capsys):
    def run(*words, code=0):
        capsys.readouterr()
        assert main(["head", *map(str, words)]) == code
        out, err = capsys.readouterr()
        return err if code else out.splitlines()

    return run


def test_documents_with_their_token_boundaries(head, tmp_path):
    texts = ["Tokenizers, unboxed", None, "日\t│", "third", "fourth"]
    path = write(tmp_path / "a.jsonl", [{"text": text} for text in texts])
    assert head(path, "-t", GPT2, "-n", 2) == [
        f"{path}, row 0: 6 tokens",
        "  Token│izers│,│ un│box│ed│",
        "",
        f"{path}, row 2: 5 tokens",
        "  │日│\\t││\\││",
    ]
    assert head(path, "-t", references.HUB["bert"])[1].startswith("  [CLS]│token│##izer│")


def test_standard_input_is_read_once():
    command = [sys.executable, "-m", "hfplug", "head", "-", "-t", GPT2]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(command, input=b"a b", capture_output=True, check=True, env=environment)
    assert done.stdout.splitlines() == [b"standard input, row 0: 2 tokens", b"  a| b|"]


def test_the_middle_of_a_long_document_is_left_out(head, tmp_path):
    path = write(tmp_path / "a.txt", " a b c d e f g h i")
    assert head(path, "-t", GPT2, "--max-tokens", 4)[1:] == ["   a│ b│ c│", "... 5 tokens", "   i│"]


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_chats_with_the_trained_tokens_marked(head, tmp_path, suffix):
    path = write(tmp_path / f"a.{suffix}", [{"text": "not this", "messages": CHAT}])
    title, *lines = head(path, "-t", MODEL)
    assert [line for line in lines if not line.startswith("  ignored   ")] == TRAINED
    text = references.auto_tokenizer(MODEL).apply_chat_template(CHAT, tokenize=False)
    assert "".join(line[12:] for line in lines) == text.replace("\n", "\\n").replace(
        "\x1b", "\\x1b"
    )
    (trained,) = references.reference_ids("smollm2", ["Hi!\nÇa va?<|im_end|>"])
    assert title.endswith(f", {len(trained)} trained")
    assert head(path, "-t", MODEL, "--column", "text")[1:] == ["  not│ this│"]
    assert "no chat template" in head(path, "-t", GPT2, code=2)


@pytest.mark.parametrize("format", ["parquet", "megatron", "nanogpt", "datatrove"])
def test_an_output_folder(head, tmp_path, format):
    texts = ["Un été", "日本語\nand more", "last"]
    hfplug.tokenize(texts, GPT2, tmp_path, format=format, append_eos=True, progress=False)
    lines = [line for line in head(tmp_path, "-n", 2) if line.startswith(" ")]
    assert lines == ["  Un été<|endoftext|>", "  日本語\\n", "  and more<|endoftext|>"]


def test_a_folder_with_labels_from_a_tokenizer_that_has_no_name(head, tmp_path):
    tok = hfplug.Tokenizer.from_pretrained(MODEL)
    hfplug.tokenize([CHAT], tok, tmp_path, return_labels=True, progress=False)
    assert "Name it with --tokenizer" in head(tmp_path, code=2)
    assert [line for line in head(tmp_path, "-t", MODEL) if line.startswith("  T")] == TRAINED
    assert "this one differs" in head(tmp_path, "-t", GPT2, code=2)


def test_a_prompt_with_its_completion_and_a_dropped_message(head, tmp_path):
    path = write(tmp_path / "a.csv", [{"prompt": "The sky is", "completion": " blue."}])
    assert head(path, "-t", MODEL)[1:] == ["  ignored   The sky is", "  TRAINED >  blue.<|im_end|>"]
    call = {"type": "function", "function": {"name": "tide", "arguments": {"port": "Oban"}}}
    chat = [*CHAT[:2], {"role": "assistant", "content": "", "tool_calls": [call]}]
    path = write(tmp_path / "a.jsonl", [{"messages": chat}])
    assert "--allow-dropped" in head(path, "-t", MODEL, code=2)
    assert "trained" in head(path, "-t", MODEL, "--allow-dropped")[0]


def test_a_source_needs_a_tokenizer(head, tmp_path):
    assert "--tokenizer" in head(write(tmp_path / "a.txt", "a"), code=2)


def test_control_characters_never_reach_the_terminal(head, tmp_path):
    text = "a\x1b[2J\x9b\r\x08\x07\u202e\u2028[red]b:smile:"
    chat = [{"role": "user", "content": text}, {"role": "assistant", "content": text}]
    path = write(tmp_path / "\x1b[2J.jsonl", [{"text": text, "messages": chat}])
    for lines in (head(path, "-t", MODEL), head(path, "-t", GPT2, "--column", "text")):
        shown = "".join(lines).replace("│", "")
        assert shown.isprintable() and text.encode("unicode_escape").decode() in shown
