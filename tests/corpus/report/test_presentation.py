from html.parser import HTMLParser

import pytest
import tokenizers

import hfplug
from tests import references
from tests.corpus.read.writing import byte_tokenizer

HOSTILE = ["<script>", "[bold]", "\x1b[31m", "$x_{$", ":smile:", "</style>", "\u202e日本"]
SHOWN = ["<script>", "[bold]", r"\x1b[31m", "$x_{$", ":smile:", "</style>", r"\u202e日本"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for key, value in attributes if key.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def hostile():
    reference = tokenizers.Tokenizer.from_str(byte_tokenizer()._core.source.text.decode())
    reference.add_tokens(HOSTILE)
    records = [{"text": token, "group": token} for token in HOSTILE]
    return hfplug.stats(records, {"<img src=x>": reference}, group_by="group")


def test_users_text_stays_text_in_the_terminal(hostile):
    text = repr(hostile)
    assert "\x1b" not in text
    for token in SHOWN:
        assert f'"{token}"' in text


def test_users_text_stays_text_in_the_page_and_the_notebook(hostile, tmp_path):
    hostile.report(tmp_path / "report.html", max_length=4)
    report = Page((tmp_path / "report.html").read_text("utf-8"))
    for page in (report, Page(hostile._repr_html_())):
        assert not {"script", "img"} & set(page.tags)
        assert {f'"{token}"' for token in SHOWN} <= set(page.texts)
        assert all(link.startswith("#") for link in page.links)
    assert report.tags.count("svg") == 4
    assert all(report.texts.count(token) == 2 for token in SHOWN)  # in a plot and in a table


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("texts", [[], [None], [""], ["a"]])
def test_next_to_nothing_still_shows(texts, bert, tmp_path):
    results = hfplug.stats(texts, [byte_tokenizer(), bert])
    results.report(tmp_path / "report.html")
    assert "documents" in repr(results)
    assert "documents" in Page((tmp_path / "report.html").read_text("utf-8")).texts


@pytest.mark.parametrize("max_length", [[8, 16], "8"])
def test_a_report_takes_one_max_length(hostile, tmp_path, max_length):
    with pytest.raises(TypeError, match="max_length is one number"):
        hostile.report(tmp_path / "report.html", max_length)


LANGUAGES = {"en": "Plain words", "ko": "한국어 ꙮ ꙮ"}


@pytest.fixture(scope="module")
def compared(gpt2, bert):
    rows = [{"text": text, "language": language} for language, text in LANGUAGES.items()]
    return hfplug.stats(rows, {"gpt2": gpt2, "bert": bert}, group_by="language")


def expected_figures(name, text):
    (ids,) = references.reference_ids(name, [text])
    unknown = references.reference(name).token_to_id("[UNK]")
    return len(text.encode()) / len(ids), ids.count(unknown) / len(ids)


def test_the_grid_of_group_by_tokenizer(compared, tmp_path):
    compared.report(tmp_path / "report.html")
    page = "|".join(Page((tmp_path / "report.html").read_text("utf-8")).texts)
    lines = [line.split() for line in repr(compared).splitlines()]
    assert ["group", "gpt2", "bert"] in lines and "|group|gpt2|bert|" in page
    for language, text in LANGUAGES.items():
        cells = ["{:.2f} ({:.1%})".format(*expected_figures(name, text)) for name in compared]
        assert " ".join([language, *cells]).split() in lines
        assert "|".join([language, *cells]) in page


def test_a_data_frame(compared, gpt2):
    frame = compared.to_pandas().set_index(["tokenizer", "group"])
    assert len(frame) == 4 and frame.loc["bert", "ko"].unknown_rate > 0
    for (name, language), row in frame.iterrows():
        assert (row.bytes_per_token, row.unknown_rate) == expected_figures(
            name, LANGUAGES[language]
        )
    assert list(compared.to_pandas("total").tokens) == [one.tokens for one in compared.values()]
    assert list(compared["bert"].to_pandas("size")["size"]) == ["under 2 KB"]
    estimate = hfplug.stats(["one two"] * 50, gpt2, sample=0.5)
    (row,) = estimate.to_pandas().itertuples()
    assert (row.tokens, row.sample_tokens) == (100, estimate.sample.tokens)
    with pytest.raises(ValueError, match="no groups"):
        estimate.to_pandas("group")
