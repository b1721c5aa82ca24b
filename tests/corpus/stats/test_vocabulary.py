import pytest
import tokenizers

import hfplug
from tests import references


# Pythia has added tokens past its model's vocabulary.
@pytest.mark.parametrize("name", [*references.ONE_OF_EACH_FAMILY, "pythia"])
def test_the_id_limit_is_that_of_tokenizers(name):
    core = references.load(name)._core
    assert core.id_limit == max(core.reference.get_vocab().values()) + 1


def test_an_added_token_after_a_gap_is_spelled(tmp_path):
    reference = tokenizers.Tokenizer(tokenizers.models.WordLevel({"u": 0, "a": 1, "b": 50}, "u"))
    reference.add_tokens(["b", "<x>"])
    reference.save(str(tmp_path / "tokenizer.json"))
    for tok in (reference, tmp_path / "tokenizer.json"):
        found = hfplug.stats(["<x>b<x>"], tok).most_common()
        assert found == [(reference.token_to_id("<x>"), "<x>", 2), (50, "b", 1)]
