import humanize
import pytest
from datatrove.data import Document
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline import tokens
from datatrove.pipeline.readers import ParquetReader
from datatrove.pipeline.tokens.megatron_tokenizer import MegatronDocumentTokenizer

import hfplug
from hfplug.corpus.write.formats.datatrove import _abridge
from hfplug.integrations import datatrove as steps
from tests.corpus.write.corpora import TEXTS, save_jsonl, save_parquet
from tests.corpus.write.readers import contents, read_folder
from tests.references import reference_ids, tokenizer_path

END_TOKENS = {"gpt2": "<|endoftext|>", "xlmr": "</s>"}  # two and four bytes an id


def documents():
    return [Document(text, str(number)) for number, text in enumerate(TEXTS)]


@pytest.mark.parametrize(("name", "append_eos"), [("gpt2", False), ("gpt2", True), ("xlmr", True)])
@pytest.mark.parametrize("format", ["datatrove", "megatron"])
def test_merged_files_are_those_that_datatrove_writes(tmp_path, name, format, append_eos):
    path, eos = str(tokenizer_path(name)), END_TOKENS[name] if append_eos else None
    settings = {"tokenizer_name_or_path": path, "eos_token": eos}
    if format == "megatron":
        step = MegatronDocumentTokenizer(str(tmp_path / "theirs"), **settings)
    else:
        step = tokens.DocumentTokenizer(
            str(tmp_path / "theirs"), shuffle_documents=False, **settings
        )
    step.run(documents())
    ours = hfplug.tokenize(
        save_jsonl(tmp_path / "a.jsonl", TEXTS), path, tmp_path / "ours", format=format,
        append_eos=append_eos, add_special_tokens=not append_eos, min_shards=3, merge=True,
        workers=1,
    )  # fmt: skip
    theirs = sorted((tmp_path / "theirs").iterdir())
    assert [file.read_bytes() for file in ours.files] == [file.read_bytes() for file in theirs]


@pytest.mark.parametrize(
    "count", [0, 7, 42, 999, 1000, 9_999, 12_345, 99_999, 999_499, 999_999, 15 * 10**12]
)
def test_the_token_count_is_abridged_as_in_datatrove(count):
    assert _abridge(count) == humanize.metric(count, unit="T")


def test_datatrove_merges_our_shards(tmp_path, gpt2):
    source = save_jsonl(tmp_path / "a.jsonl", TEXTS)
    options = {"format": "datatrove", "append_eos": False, "min_shards": 3, "workers": 1}
    ours, merged = hfplug.tokenize(source, gpt2, tmp_path / "ours", **options), tmp_path / "merged"
    tokens.DocumentTokenizerMerger(str(ours.folder), str(merged), "all", shuffle=False).run()
    assert read_folder(merged, "datatrove") == reference_ids("gpt2", TEXTS)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("gpt2", {"shuffle_documents": False}),
        ("gpt2", {"seed": 1, "shuffle_chunk_size": 16, "max_tokens_per_file": 300}),
        ("xlmr", {"seed": 1, "eos_token": "</s>"}),
    ],
)
def test_the_tokenizing_step_writes_the_same_bytes(tmp_path, name, options):
    totals = []
    for module in (tokens, steps):
        folder = str(tmp_path / module.__name__)
        step = module.DocumentTokenizer(folder, str(tokenizer_path(name)), batch_size=7, **options)
        step.run(documents())
        totals.append(step.stats["tokens"].to_dict())
    assert step.core.backend.name == "native" and totals[0] == totals[1]
    assert contents(tmp_path / steps.__name__) == contents(tmp_path / tokens.__name__) != {}


@pytest.mark.parametrize("count_eos_token", [False, True])
def test_the_counting_step(count_eos_token):
    step = steps.TokensCounter(str(tokenizer_path("bert")), count_eos_token, batch_size=7)
    counts = [document.metadata["token_count"] for document in step.run(documents())]
    assert counts == [len(ids) + count_eos_token for ids in reference_ids("bert", TEXTS)]


def test_a_pipeline_on_two_workers(tmp_path):
    texts = [text for text in TEXTS if text]  # datatrove's readers drop empty documents
    (tmp_path / "in").mkdir()
    save_parquet(tmp_path / "in" / "0.parquet", texts[:9])
    save_parquet(tmp_path / "in" / "1.parquet", texts[9:])
    path = str(tokenizer_path("gpt2"))
    pipeline = [
        ParquetReader(str(tmp_path / "in")),
        steps.TokensCounter(path),
        steps.DocumentTokenizer(str(tmp_path / "out"), path, shuffle_documents=False),
    ]
    LocalPipelineExecutor(pipeline, tasks=2, workers=2, logging_dir=str(tmp_path / "logs")).run()
    assert read_folder(tmp_path / "out", "datatrove") == reference_ids("gpt2", texts)
