"""What `tokenizers` does that one would not guess. Each test pins the fact, then our ids."""

import json

import pytest
import tokenizers
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers

from hfplug.spec.source import Source
from tests import references
from tests.engine import checks

NO_PREFIX = pre_tokenizers.ByteLevel(add_prefix_space=False)


def tokens(reference, text):
    """The reference's tokens, once the engine has given the same ids, offsets and words."""
    backend = checks.native(reference)
    [ids] = checks.assert_same_ids(backend, reference, [text])
    assert checks.encode_in_parts(backend, text + " and so on") == (
        reference.encode(text + " and so on").ids
    )
    checks.assert_same_alignment(backend, reference, [text])
    return reference.encode(text).tokens


def pieces(text, normalizer=None, pre_tokenizer=None, added=()):
    """The pieces before the model, through a vocabulary that holds just those."""
    reference = Tokenizer(models.Unigram([("<unk>", 0.0)], 0, False))
    reference.normalizer, reference.pre_tokenizer = normalizer, pre_tokenizer
    reference.add_tokens(list(added))
    words = dict.fromkeys(["<unk>", *reference.encode(text).tokens])
    reference = Tokenizer(models.WordLevel({word: id for id, word in enumerate(words)}, "<unk>"))
    reference.normalizer, reference.pre_tokenizer = normalizer, pre_tokenizer
    reference.add_tokens(list(added))
    return tokens(reference, text)


def split(pattern):
    return pre_tokenizers.Split(Regex(pattern), "isolated")


def bpe(vocab, merges, **options):
    return Tokenizer(models.BPE({word: id for id, word in enumerate(vocab)}, merges, **options))


def unigram(scores, byte_fallback=False):
    return Tokenizer(models.Unigram([("<unk>", -1.0), *scores], 0, byte_fallback))


def real_tokens(name, text):
    right = references.reference(name).encode(text, add_special_tokens=False)
    assert references.load(name).encode(text, add_special_tokens=False) == right.ids
    return right.tokens


def ids_from_file(document, text):
    source = Source(json.dumps(document).encode())
    return checks.assert_same_ids(checks.native(source), source.reference(), [text])[0]


class TestUnicodeVersions:
    def test_regex_classes_follow_16(self):
        assert pieces("a\u1c89\u088f", None, split(r"\p{L}+")) == ["a\u1c89", "\u088f"]

    def test_digits_and_lowercase_follow_17(self):
        digits = pieces("a\U00011de0", None, pre_tokenizers.Digits())
        lowered = pieces("\ua7ce", normalizers.Lowercase())
        if tokenizers.__version__ in ("0.22.0", "0.22.1"):  # built by a Rust that knew only 16
            assert (digits, lowered) == (["a\U00011de0"], ["\ua7ce"])
        else:
            assert (digits, lowered) == (["a", "\U00011de0"], ["\ua7cf"])

    def test_normal_forms_follow_9(self):
        assert pieces("\u32ff\u338f", normalizers.NFKC()) == ["\u32ffkg"]

    def test_bert_is_older_still(self):
        assert pieces("a\u2e43b!", None, pre_tokenizers.BertPreTokenizer()) == ["a\u2e43b", "!"]


class TestPreTokenizers:
    def test_separators_are_not_spaces(self):
        assert pieces("a\x1cb\x85c", None, split(r"\s")) == ["a\x1cb", "\x85", "c"]

    def test_caseless_letters_match_their_rare_forms(self):
        assert pieces("xſx\u212ax", None, split("(?i:s|k)")) == ["x", "ſ", "x", "\u212a", "x"]

    def test_gpt2_contractions_mind_case(self):
        assert pieces("it's IT'S", None, NO_PREFIX) == ["it", "'s", "ĠIT", "'", "S"]

    def test_digits_are_category_n(self):
        assert pieces("a²½Ⅷ一b", None, pre_tokenizers.Digits(True)) == ["a", "²", "½", "Ⅷ", "一b"]

    def test_every_piece_gets_the_prefix_space(self):
        steps = [pre_tokenizers.Digits(), pre_tokenizers.ByteLevel(add_prefix_space=True)]
        found = pieces("a1b<s>c", None, pre_tokenizers.Sequence(steps), ["<s>"])
        assert found == ["Ġa", "Ġ1", "Ġb", "<s>", "Ġc"]

    def test_only_prepend_doubles_the_marker(self):
        added = [AddedToken("<s>", normalized=False)]
        assert pieces("▁a", None, pre_tokenizers.Metaspace()) == ["▁a"]
        assert pieces("▁a<s>b c", normalizers.Prepend("▁"), None, added) == ["▁▁a", "<s>", "▁b c"]

    @pytest.mark.parametrize(
        ("text", "expected"), [("a<s>b", ["▁a", "<s>", "b"]), ("\x01a b", ["a", "▁b"])]
    )
    def test_first_means_offset_zero(self, text, expected):
        first = pre_tokenizers.Metaspace(prepend_scheme="first")
        assert pieces(text, normalizers.Nmt(), first, ["<s>"]) == expected


class TestAddedTokens:
    def test_two_passes(self):
        added = [AddedToken("BC", normalized=False), AddedToken("AB", normalized=True)]
        assert pieces("ABC Ab", normalizers.Lowercase(), None, added) == ["a", "BC", " ", "ab"]

    def test_a_rejected_word_is_not_retried_shorter(self):
        added = [AddedToken("ab", single_word=True), AddedToken("a")]
        assert pieces("ab_ ab\u0301 ab", added=added) == ["ab_ ab\u0301 ", "ab"]

    def test_rstrip_overlaps_the_next_match(self):
        added = [AddedToken("<a>", rstrip=True), AddedToken(" b")]
        assert pieces("<a> b", added=added) == ["<a> ", " b"]

    def test_a_token_that_was_special_stays_special(self):
        reference = bpe("ab", [])
        reference.add_special_tokens(["ab"])
        reference.add_tokens(["ab"])
        reference.encode_special_tokens = True
        assert tokens(reference, "ab") == ["a", "b"]

    def test_a_gap_in_the_written_ids_closes(self):
        reference = bpe("ab", [])
        reference.add_tokens(["<x>"])
        document = json.loads(reference.to_str())
        document["added_tokens"][0]["id"] = 50
        assert ids_from_file(document, "a<x>") == [0, 2]

    @pytest.mark.parametrize(
        ("name", "run"), [("pythia", " " * 9), ("modernbert", " " * 9), ("gemma3", "\n" * 9)]
    )
    def test_runs_of_space(self, name, run):
        assert real_tokens(name, f"a{run}b") == ["a", run, "b"]


class TestBert:
    def test_deleted_characters_join_their_neighbours(self):
        assert real_tokens("bert", "c\x0ba\x85t\ue000s \u0378") == ["cats", "[UNK]"]

    def test_no_final_sigma(self):
        assert pieces("ΟΣ", normalizers.BertNormalizer()) == ["οσ"]

    def test_the_gap_in_the_cjk_ranges(self):
        found = pieces("\U0002b820\U0002b920", normalizers.BertNormalizer())
        assert found == ["\U0002b820 \U0002b920 "]

    def test_the_word_limit_counts_normalized_characters(self):
        assert real_tokens("bert", "e" * 101) == ["[UNK]"]
        assert "[UNK]" not in real_tokens("bert", "e\u0301" * 100)


class TestPrecompiled:
    @pytest.mark.parametrize(
        ("text", "expected"),
        [("ª\u0301", "a"), ("ª\u0301\u0301", "a\u0301\u0301"), ("a\r\nb", "a b")],
    )
    def test_short_graphemes_are_replaced_whole(self, text, expected):
        assert pieces(text, references.reference("t5").normalizer) == [expected]


class TestBpe:
    def test_old_files_and_duplicate_merges(self):
        vocab = {"a": 0, "b": 1, "c": 2, "ab": 3, "bc": 4}
        assert ids_from_file({"model": {"vocab": vocab, "merges": ["a b", "b c"]}}, "abc") == [3, 2]
        merges = [["a", "b"], ["b", "c"], ["a", "b"]]
        assert ids_from_file({"model": {"vocab": vocab, "merges": merges}}, "abc") == [0, 4]

    def test_an_unknown_symbol_vanishes(self):
        assert tokens(bpe(["a", "b", "ab"], [("a", "b")]), "a?b") == ["ab"]
        assert real_tokens("smollm2", "\x04") == []

    def test_a_pending_unknown_follows_later_bytes(self):
        reference = bpe(["<unk>", "<0x41>", "b"], [], unk_token="<unk>", byte_fallback=True)
        assert tokens(reference, "?Ab") == ["<0x41>", "<unk>", "b"]

    def test_tokens_that_only_ignore_merges_reaches(self):
        reference = bpe(["a", "b", "c", "ab"], [], ignore_merges=True)
        assert tokens(reference, "ab") == ["ab"]
        assert tokens(reference, "cabc") == ["c", "a", "b", "c"]
        assert len(real_tokens("llama3", " việc")) == 1

    def test_a_token_that_spans_a_space(self):
        assert ">▁</" in real_tokens("gemma3", "x> </y and so on")


class TestUnigram:
    def test_the_longest_last_piece_wins_a_tie(self):
        assert tokens(unigram([("a", -1.0), ("aa", -1.5)]), "aaa") == ["a", "aa"]

    def test_unknowns_cost_ten_more_than_the_least_and_fuse(self):
        assert tokens(unigram([("xa", -20.0), ("a", 9.5)]), "xa") == ["xa"]
        assert tokens(unigram([("xa", -20.0), ("a", 10.5)]), "yxa") == ["yx", "a"]

    def test_byte_fallback_is_all_or_nothing(self):
        reference = unigram([("<0x41>", -1.0), ("b", -1.0)], byte_fallback=True)
        assert tokens(reference, "AAbA?") == ["<0x41>", "<0x41>", "b", "A?"]

    def test_a_duplicate_piece_takes_its_last_id(self):
        reference = unigram([("a", -1.0), ("a", -2.0)])
        assert tokens(reference, "a") == ["a"]
        assert reference.encode("a").ids == [2]

    def test_special_tokens_are_ordinary_pieces(self):
        assert real_tokens("t5", "＜/s＞")[-1] == "</s>"

    def test_scores_are_those_that_the_reference_holds(self):
        # Python reads the file's scores exactly, as transformers 5 does, and `tokenizers` does not.
        text = references.tokenizer_path("t5").read_text("utf-8")
        live, model = Tokenizer.from_str(text), json.loads(text)["model"]
        live.model = models.Unigram(list(map(tuple, model["vocab"])), model["unk_id"], False)
        source = Source.from_live(live)
        [ids] = checks.assert_same_ids(checks.native(source), live, ["-------"])
        assert source.reference().encode("-------", add_special_tokens=False).ids == ids
        assert list(map(live.id_to_token, ids)) != real_tokens("t5", "-------")
