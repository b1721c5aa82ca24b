from hfplug.corpus.write.encoding import id_limit
from tests import references


def test_the_id_limit_is_that_of_tokenizers(name):
    tok = references.load(name)
    assert id_limit(tok._core) == max(tok._core.reference.get_vocab().values()) + 1
