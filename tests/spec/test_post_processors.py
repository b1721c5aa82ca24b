import json

import pytest
import tokenizers

import hfplug
from hfplug.errors import TokenizerFileError


def saved(tmp_path, edit):
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({"a": 0}, []))
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        "<s> $A", "$A <sep> $B", [("<s>", 1), ("<sep>", 2)]
    )
    document = json.loads(tokenizer.to_str())
    edit(document["post_processor"]["special_tokens"])
    (tmp_path / "tokenizer.json").write_text(json.dumps(document))
    return str(tmp_path / "tokenizer.json")


def test_only_pairs_need_the_tokens_of_the_pair_template(tmp_path):
    path = saved(tmp_path, lambda tokens: tokens.pop("<sep>"))
    tok = hfplug.Tokenizer.from_file(path, strict=True)
    assert tok.encode("aa") == tokenizers.Tokenizer.from_file(path).encode("aa").ids
    with pytest.raises(TokenizerFileError, match="names the token '<sep>'"):
        hfplug.tokenize_fn(tok, text_pair="other")


@pytest.mark.parametrize("id", [2**31, 2**32 - 1])
def test_an_id_that_would_wrap_is_refused(tmp_path, id):
    with pytest.raises(TokenizerFileError, match=f"'<s>' the id {id}"):
        hfplug.Tokenizer.from_file(saved(tmp_path, lambda tokens: tokens["<s>"].update(ids=[id])))
