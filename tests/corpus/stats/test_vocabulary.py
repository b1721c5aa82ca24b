from tests import references


def test_the_id_limit_is_that_of_tokenizers(name):
    core = references.load(name)._core
    assert core.id_limit == max(core.reference.get_vocab().values()) + 1
