"""What all commands share: the version, the names of options, and the tokenizer's flags."""

import pytest

from hfplug.cli.main import main
from hfplug.cli.output import with_flags
from hfplug.tokenizer import Tokenizer


def test_the_version(capsys):
    with pytest.raises(SystemExit) as raised:
        main(["--version"])
    assert raised.value.code == 0 and capsys.readouterr().out.startswith("hfplug ")


def test_keywords_become_the_flags_of_the_command():
    message = "`skip_bad=True`, `column=`, `executor='ray'`, `append_eos=False`, `x=1`"
    arguments = {"skip_bad", "column", "executor", "append_eos"}
    assert with_flags(message, arguments) == (
        "--skip-bad, --column, --executor ray, --no-append-eos, `x=1`"
    )


def test_an_error_names_the_flag(tmp_path, capsys, gpt2):
    gpt2.save(tmp_path / "tokenizer.json")
    (tmp_path / "a.jsonl").write_bytes(b'{"text": "a"}\n{"text": "\xe9"}\n')
    assert main(["count", str(tmp_path / "a.jsonl"), "-t", str(tmp_path)]) == 2
    error = capsys.readouterr().err
    assert "--encoding" in error and "--skip-bad" in error and "skip_bad" not in error


@pytest.mark.parametrize("command", ["count", "stats", "verify", "head", "tokenize", "train"])
def test_the_revision_and_subfolder_reach_the_loader(tmp_path, monkeypatch, capsys, command):
    def load(name, revision=None, subfolder=None, **others):
        raise ValueError(f"{name} {revision} {subfolder}")

    monkeypatch.setattr(Tokenizer, "from_pretrained", load)
    (tmp_path / "a.txt").write_text("a")
    words = [command, str(tmp_path / "a.txt"), "--like" if command == "train" else "-t", "a/b"]
    words += ["-o", str(tmp_path / "out")] * (command in ("tokenize", "train"))
    assert main([*words, "--revision", "v1", "--subfolder", "sub"]) == 2
    assert "a/b v1 sub" in capsys.readouterr().err
