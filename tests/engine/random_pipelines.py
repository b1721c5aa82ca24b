"""Random tokenizers with small trained vocabularies, and random text that is hard for them."""

import json
from base64 import b64decode
from functools import cache

from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

from hfplug.spec.steps import BEHAVIORS
from tests import references

COMMON = [*"aabbcest    AB12.'\n", "ab", "the", "'s", "  "]
RARE = [
    *"\r\t\x0b\x00\x01\x1c\x85\xa0\u3000\u200b\u200d\ufeff\ufffd_-<>/#!▁Ġſ\u212aİßΣ²½一水かカ。é©™ﬁ㎏ｶ\uff9e",
    *"\u0301\u0323\u0338\u0345\u3099\u0600\u1112\u1161\u11ab한가कि\u094d\u0958\ufe0f😀𝟘𠀀\U000e0001",
    *("\r\n", "<s>", "[X]", "##", "e\u0301", "<0x41>", "<unk>", "'LL", "123456"),
]
PATTERNS = [
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+",
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+"
    r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s",
    r"[\p{Han}]+|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lo}\p{M}&&[^\p{Han}]]*[\p{Ll}\p{Lo}\p{M}&&[^\p{Han}]]+"
    r"(?i:'s|'t)?|\p{N}{1,2}|\s+",
    r" ?[^(\s|[.,!?…。，、।۔،])]+",
    *(r" {2,}", r"\s+", r"\s", r"\w+", r"\d", r"[0-9][0-9]", r"^ ", r"\s+$", r"\p{P}+", r"\n"),
    r"\d{1,3}(?=(?:\d{3})*\b)",
]
ATOMS = [
    *("a", "b", "e", " ", "'", "1", ".", "水", "▁", r"\n", r"\.", r"\x41", r"\u0301"),
    *(r"\s", r"\S", r"\d", r"\D", r"\w", r"\W", r"\p{L}", r"\P{L}", r"\p{N}", r"\p{Lu}", r"\p{M}"),
    *("[ab]", "[^a ]", "[a-e1]", r"[\w-]", r"[^\s\p{L}]", r"[\p{L}&&[^a]]", "(?i:s)", "(?i:[a-k])"),
]
QUANTIFIERS = ["", "", "", "", "+", "+", "*", "?", "+?", "??", "{2}", "{1,3}", "{2,}", "{,2}", "++"]
ANCHORS = ["^", "$", r"\b", r"\B", r"\A", r"\z"]


def random_text(rng, longest=40):
    rare = rng.sample(RARE, rng.choice([0, 2, 4, 12]))
    alphabet = rng.sample(COMMON, rng.choice([4, 10, len(COMMON)])) + rare
    return "".join(rng.choices(alphabet, k=rng.randint(0, longest)))


def long_text(rng, size):
    """About `size` characters, with stretches that have no cut and stretches that repeat."""
    parts = []
    while size > 0:
        parts.append(
            random_text(rng, rng.choice([3, 40, 40, 400])) * rng.choice([1] * 20 + [9, 70])
        )
        size -= len(parts[-1])
    return "".join(parts)


def random_regex(rng, depth=1):
    def item():
        if depth and rng.random() < 0.04:
            return f"(?{rng.choice('=!')}{random_regex(rng, 0)})"
        if depth and rng.random() < 0.15:
            return f"(?:{random_regex(rng, depth - 1)})" + rng.choice(["", "+", "?", "{1,2}"])
        if rng.random() < 0.1:
            look = f"(?{rng.choice(['=', '!', '<=', '<!'])}{rng.choice(ATOMS[:-2])})"
            return rng.choice([look, look, rng.choice(ANCHORS)])
        return rng.choice(ATOMS) + rng.choice(QUANTIFIERS)

    def option():
        items = [item() for _ in range(rng.randint(0, 2))]
        items.insert(rng.randint(0, len(items)), rng.choice(ATOMS) + rng.choice(["", "+"]))
        return "".join(items)

    return "|".join(option() for _ in range(rng.randint(1, 3)))


def random_pattern(rng):
    literal = rng.choice([" ", " ", "a", "ab", "  ", "▁", ".", "''", "\n"])
    return rng.choice([literal, Regex(rng.choice(PATTERNS)), Regex(random_regex(rng))])


@cache
def charsmap():
    document = json.loads(references.tokenizer_path("t5").read_bytes())
    return b64decode(document["normalizer"]["precompiled_charsmap"])


def random_normalizer(rng):
    def flag():
        return rng.random() < 0.6

    plain = ["NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "Nmt", "ByteLevel"]
    return rng.choice(
        [
            *[lambda: getattr(normalizers, rng.choice(plain))()] * 4,
            lambda: normalizers.BertNormalizer(flag(), flag(), rng.choice([None, flag()]), flag()),
            lambda: normalizers.Strip(flag(), flag()),
            lambda: normalizers.Prepend(rng.choice(["▁", " ", "ab"])),
            lambda: normalizers.Precompiled(charsmap()),
            *[lambda: normalizers.Replace(random_pattern(rng), rng.choice(["▁", " ", "", "b "]))]
            * 2,
        ]
    )()


def random_pre_tokenizer(rng):
    def flag():
        return rng.random() < 0.5

    def behavior():
        name = rng.choice(BEHAVIORS)
        return "".join(f"_{c.lower()}" if c.isupper() else c for c in name)[1:]

    plain = ["BertPreTokenizer", "Whitespace", "WhitespaceSplit"]
    scheme = rng.choice(["always", "first", "never"])
    return rng.choice(
        [
            lambda: getattr(pre_tokenizers, rng.choice(plain))(),
            lambda: pre_tokenizers.Punctuation(behavior()),
            lambda: pre_tokenizers.Digits(flag()),
            lambda: pre_tokenizers.CharDelimiterSplit(rng.choice(" a▁")),
            *[lambda: pre_tokenizers.Metaspace(rng.choice("▁▁_"), scheme, flag())] * 2,
            *[lambda: pre_tokenizers.ByteLevel(add_prefix_space=flag(), use_regex=flag())] * 2,
            *[lambda: pre_tokenizers.Split(random_pattern(rng), behavior(), flag() and flag())] * 3,
        ]
    )()


def random_model(rng):
    """An untrained model, and its trainer."""
    common = {"vocab_size": rng.choice([150, 300, 500]), "show_progress": False}
    kind = rng.choice(["BPE", "BPE", "BPE", "WordPiece", "Unigram", "WordLevel"])
    if kind == "Unigram":
        trainer = trainers.UnigramTrainer(special_tokens=["<unk>"], unk_token="<unk>", **common)
        return models.Unigram(), trainer
    common["special_tokens"] = ["<unk>"]
    if kind == "WordLevel":
        return models.WordLevel(unk_token="<unk>"), trainers.WordLevelTrainer(**common)
    if kind == "WordPiece":
        model = models.WordPiece(unk_token="<unk>", max_input_chars_per_word=rng.choice([5, 100]))
        prefix = rng.choice(["##", "##", ""])
        return model, trainers.WordPieceTrainer(continuing_subword_prefix=prefix, **common)
    for affix, text in [("continuing_subword_prefix", "@@"), ("end_of_word_suffix", "</w>")]:
        if rng.random() < 0.12:
            common[affix] = text
    alphabet = rng.choice([[], pre_tokenizers.ByteLevel.alphabet()])
    model = models.BPE(
        **rng.choice([{}, {"unk_token": "<unk>"}]),
        fuse_unk=rng.random() < 0.5,
        ignore_merges=rng.random() < 0.4,
    )
    return model, trainers.BpeTrainer(initial_alphabet=alphabet, **common)


def disturb(rng, model):
    """Give a trained model what real files have: byte tokens, and merges out of order."""
    if model["type"] in ("BPE", "Unigram") and rng.random() < 0.4:
        model["byte_fallback"] = True
        share = rng.choice([1, 1, 0.9])
        tokens = [f"<0x{byte:02X}>" for byte in range(256) if rng.random() < share]
        if model["type"] == "Unigram":
            model["vocab"] += [[token, 0.0] for token in tokens]
        else:
            for token in tokens:
                model["vocab"].setdefault(token, len(model["vocab"]))
    if model["type"] == "BPE":
        merges = model["merges"]
        for _ in range(rng.choice([0, 5, 50]) if merges else 0):
            merge = rng.choice(merges)
            if rng.random() < 0.8:
                merges.remove(merge)
            merges.insert(rng.randint(0, len(merges)), merge)


def random_added_token(rng):
    content = rng.choice(["<s>", "[X]", "  ", "\n", random_text(rng, 3) or "ab"])
    flags = {name: rng.random() < 0.25 for name in ("single_word", "lstrip", "rstrip", "special")}
    return AddedToken(content, normalized=rng.random() < 0.5, **flags)


def random_tokenizer(rng):
    model, trainer = random_model(rng)
    tokenizer = Tokenizer(model)
    steps = [random_normalizer(rng) for _ in range(rng.choice([0, 0, 1, 1, 2, 3]))]
    tokenizer.normalizer = normalizers.Sequence(steps)
    steps = [random_pre_tokenizer(rng) for _ in range(rng.choice([0, 1, 1, 1, 2, 2, 3]))]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    tokenizer.train_from_iterator([random_text(rng) for _ in range(40)], trainer)
    document = json.loads(tokenizer.to_str())
    disturb(rng, document["model"])
    document["added_tokens"] = document["added_tokens"][: rng.randint(0, 1)]
    tokenizer = Tokenizer.from_str(json.dumps(document))
    added = [random_added_token(rng) for _ in range(rng.choice([0, 0, 1, 2, 4]))]
    tokenizer.add_tokens(list({token.content: token for token in added}.values()))
    tokenizer.encode_special_tokens = rng.random() < 0.15
    return tokenizer
