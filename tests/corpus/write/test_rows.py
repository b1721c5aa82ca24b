"""Kept columns, labels, blocks, shuffling and the validation split."""

import json
import runpy
import shutil
import tempfile
from functools import partial
from itertools import chain, islice
from pathlib import Path
from unittest.mock import patch

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xxhash
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow.csv import write_csv

import hfplug
from hfplug.cli.main import main
from hfplug.corpus.write import shard_writer, shuffling
from hfplug.corpus.write.stored import open_output
from hfplug.errors import OutputError, SourceError
from tests import references
from tests.corpus.read.writing import small_batches
from tests.corpus.write.corpora import GPT2_EOS, TEXTS, save_jsonl
from tests.corpus.write.readers import (
    FLAT,
    FORMATS,
    READERS,
    SUFFIXES,
    contents,
    read_flat,
    read_folder,
)
from tests.references import reference_ids

NUMBERS = [str(number) for number in range(400)]
TEMPLATE = (
    "{% for m in messages %}{{ m.role }}:{% if m.role == 'assistant' %}{% generation %}"
    "{{ m.content + eos_token }}{% endgeneration %}{% else %}{{ m.content }}\n{% endif %}"
    "{% endfor %}"
)


def tiny_ids(text):
    return [3 + int(digit) for digit in text] + [0]


def is_held_out(text, share):
    return xxhash.xxh3_64_intdigest(text.encode()) / 2**64 < share


def blocks_of(rows, size):
    ids = list(chain(*rows))
    return [ids[at : at + size] for at in range(0, len(ids) - size + 1, size)]


def naive_shards(shards, seed, share, size):
    """For each split the rows of each shard, from the texts of each shard of the plan."""
    if seed is not None:
        keyed = sorted(
            (int(key), text)
            for ordinal, texts in enumerate(shards)
            for key, text in zip(
                np.random.PCG64([seed, ordinal]).random_raw(len(texts)), texts, strict=True
            )
        )
        count = len(shards)
        shards = [[text for key, text in keyed if key * count >> 64 == n] for n in range(count)]
    splits = []
    for side in (False, True) if share else (False,):
        own = [[tiny_ids(t) for t in texts if is_held_out(t, share) == side] for texts in shards]
        if size:
            joined = [list(chain(*rows)) for rows in own]
            tails = [ids[len(ids) // size * size :] for ids in joined]
            own = [blocks_of(rows, size) for rows in [*own, tails]]
        splits.append(own)
    return splits


@pytest.mark.filterwarnings("ignore:Nothing was written")
@settings(max_examples=40)
@given(
    texts=st.lists(st.text("0123", max_size=9), min_size=1, max_size=30),
    format=st.sampled_from(list(FORMATS)),
    count=st.integers(1, 4),
    seed=st.none() | st.integers(0, 2**70),
    share=st.sampled_from([0, 0.4]),
    size=st.sampled_from([None, 1, 4]),
    merge=st.booleans(),
    memory=st.sampled_from([40, 1 << 20]),
)
def test_rows_equal_the_naive_ones(tiny, texts, format, count, seed, share, size, merge, memory):
    source = datasets.Dataset.from_dict({"text": texts})
    plan = hfplug.plan_shards(source, min_shards=count)
    shards = [texts[shard.ranges[0].start : shard.ranges[0].stop] for shard in plan.shards]
    expected = [list(chain(*split)) for split in naive_shards(shards, seed, share, size)]
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(shuffling, "_LEAST_MEMORY", memory),
        patch("hfplug.corpus.read.batch.BATCH_ROWS", 3),
        patch("os.fsync"),
    ):
        output = hfplug.tokenize(
            source, tiny, folder, format=format, eos_token="$", plan=plan, merge=merge, workers=1,
            shuffle=seed is not None, seed=seed, validation=share, block_size=size,
        )  # fmt: skip
        assert set(output.files) == {path for path in Path(folder).iterdir() if path.is_file()}
        files = [path for path in output.files if path.suffix == SUFFIXES[format]]
        for side, rows in enumerate(expected):
            own = [path for path in files if path.name.startswith("val") == side]
            if format in FLAT:
                assert [i for path in own for i in read_flat(path, format)] == list(chain(*rows))
            else:
                assert [row for path in own for row in READERS[format](path)] == rows
        assert [row.ids.tolist() for row in open_output(folder).rows()] == list(chain(*expected))
        documents = [
            (piece.held_out, ids.tolist())
            for piece in open_output(folder).pieces()
            for batch in piece.read()
            for ids in np.split(batch.rows.ids, batch.rows.bounds[1:-1])
        ]
    assert sorted(documents) == sorted((is_held_out(t, share), tiny_ids(t)) for t in texts)
    assert output.dropped <= len(expected) * ((size or 1) - 1)
    rows = list(chain(*expected))
    assert (output.documents, output.tokens) == (len(texts), sum(map(len, rows)))
    assert output.tokens + output.dropped == sum(len(text) + 1 for text in texts)
    assert output.blocks == (size and len(rows))
    assert output.validation_documents == sum(is_held_out(text, share) for text in texts)
    assert output.validation_tokens == sum(len(row) for split in expected[1:] for row in split)


def test_a_shuffle_mixes_the_whole_corpus(tmp_path, tiny):
    source = save_jsonl(tmp_path / "a.jsonl", NUMBERS)

    def order(seed):
        out = tmp_path / str(seed)
        hfplug.tokenize(source, tiny, out, min_shards=8, shuffle=True, seed=seed, workers=1)
        return [int("".join(str(i - 3) for i in row)) for row in read_folder(out, "parquet")]

    first, second = order(1), order(2)
    assert sorted(first) == list(range(400)) and first != second
    assert abs(np.corrcoef(first, range(400))[0, 1]) < 0.15
    assert abs(np.corrcoef(first[1:], first[:-1])[0, 1]) < 0.15


@pytest.mark.parametrize("options", [{"keep": ["text"]}, {"block_size": 5, "merge": True}])
def test_workers_and_ranks_change_no_byte(source, out, tiny, undisturbed, options):
    run = partial(hfplug.tokenize, source, tiny, eos_token="$", min_shards=5, workers=1)
    run = partial(run, shuffle=True, validation=0.3, **options)
    expected = undisturbed(run)
    assert contents(run(out, workers=2).folder) == expected
    shutil.rmtree(out)
    results = [run(out, rank=rank, world_size=3) for rank in (2, 0, 1)]
    assert [(each.complete, bool(each.files)) for each in results] == [(0, 0), (0, 0), (1, 1)]
    assert (contents(out), run(out).written) == (expected, 0)


@pytest.mark.parametrize("as_stream", [False, True])
def test_a_shuffled_shard_is_mended(source, out, tiny, as_stream):
    def run(**options):
        texts = iter(TEXTS) if as_stream else source
        return hfplug.tokenize(
            texts, tiny, out, target_bytes=700, workers=1, shuffle=True, **options
        )

    damaged = run().files[1]
    expected = contents(out)
    damaged.write_bytes(damaged.read_bytes()[::-1])
    assert (run().written, contents(out)) == (1, expected)
    with pytest.raises(OutputError, match="seed was 0 and is now 1"):
        run(seed=1)


def test_groups_of_shards_open_fewer_spills_and_change_no_byte(tmp_path, out, tiny):
    source = save_jsonl(tmp_path / "a.jsonl", NUMBERS)
    run = partial(
        hfplug.tokenize, source, tiny, min_shards=16, shuffle=True, keep="text", workers=1
    )
    with patch("os.fsync"):
        expected = contents(run(tmp_path / "ungrouped").folder)
        with (
            patch.object(shuffling, "_MOST_UNGROUPED", 4),
            patch.object(shuffling, "_load", wraps=shuffling._load) as load,
        ):
            files = run(out).files
            assert (contents(out), load.call_count) == (expected, 8 * 16 + 16)
            for lost in (0, 1, 7):
                files[lost].unlink()
            with patch.object(shuffling, "_LEAST_MEMORY", 600):
                assert (run(out).written, contents(out)) == (3, expected)


@pytest.mark.parametrize("options", [{}, {"shuffle": True}, {"validation": 0.1, "block_size": 8}])
def test_a_huge_document_is_refused_before_any_work(tmp_path, out, tiny, options, monkeypatch):
    monkeypatch.setattr("hfplug.corpus.write.options._LARGEST_WHOLE_FILE", 9)
    (book := tmp_path / "book.txt").write_text("1234\n" * 2)
    run = partial(hfplug.tokenize, book, tiny, eos_token="$", workers=1)
    with pytest.raises(SourceError, match="book.txt is one document of 10 bytes"):
        run(out, **options)
    assert not out.exists()
    assert (run(out, lines=True).documents, run(tmp_path / "b", block_size=3).blocks) == (2, 3)


def test_a_damaged_spill_is_never_used(source, out, tiny, undisturbed):
    run = partial(hfplug.tokenize, source, tiny, min_shards=2, shuffle=True, workers=1)
    run(out, rank=0, world_size=2)
    [spill] = out.rglob("*.arrow")
    spill.write_bytes(bytes(spill.stat().st_size))
    with pytest.raises(OutputError, match="is damaged"):
        run(out, rank=1, world_size=2)
    assert contents(run(out).folder) == undisturbed(run)


@pytest.mark.parametrize("merge", [False, True])
def test_datasets_loads_both_splits(tmp_path, out, tiny, merge, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    source = save_jsonl(tmp_path / "a.jsonl", NUMBERS * 2)
    options = {"validation": 0.1, "keep": "text", "merge": merge}
    hfplug.tokenize(source, tiny, out, min_shards=3, workers=1, **options)
    loaded = datasets.load_dataset(str(out), cache_dir=str(tmp_path / "cache"))
    assert list(loaded) == ["train", "validation"]
    train, validation = (split["text"][:] for split in loaded.values())
    assert sorted(train + validation) == sorted(NUMBERS * 2) and not {*train} & {*validation}
    assert 40 < len(validation) < 120


def test_nanogpt_gets_its_two_files(source, out, capsys):
    words = ["tokenize", str(source), "-t", str(references.tokenizer_path("gpt2")), "-o", str(out)]
    words += ["--format=nanogpt", "--merge", "--validation=0.3", "--shuffle", "--seed=7"]
    assert main([*words, "--block-size=8", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["files"] == [str(out / "train.bin"), str(out / "val.bin")]
    assert len(np.memmap(out / "val.bin", np.uint16, "r")) == result["validation_tokens"] > 0


def test_an_empty_split_is_pointed_out(out, tiny):
    with pytest.warns(UserWarning, match="Nothing was written for validation"):
        hfplug.tokenize(["1"], tiny, out, validation=1e-9)


@pytest.mark.parametrize("options", [{"block_size": 7}, {"shuffle": True}, {"validation": 1e-9}])
@pytest.mark.filterwarnings("ignore:Nothing was written")
def test_a_long_document(tmp_path, out, gpt2, options, monkeypatch):
    monkeypatch.setattr("hfplug.corpus.read.formats.byte_ranges.BATCH_BYTES", 64)
    text = "".join(TEXTS)
    (tmp_path / "book.txt").write_bytes(text.encode())
    output = hfplug.tokenize(tmp_path / "book.txt", gpt2, out, append_eos=True, **options)
    rows = [[*reference_ids("gpt2", [text])[0], GPT2_EOS]]
    assert read_folder(out, "parquet") == (blocks_of(rows, 7) if output.blocks else rows)
    assert output.documents == 1


@pytest.mark.parametrize("options", [{}, {"shuffle": True, "validation": 0.3, "merge": True}])
def test_kept_columns_stay_beside_their_ids(tmp_path, out, tiny, options):
    table = pa.table(
        {
            "text": [None, *NUMBERS[1:]],
            "id": pa.array(range(2**63, 2**63 + 400), pa.uint64()),
            "meta": [
                {"url": f"u{n}", "tags": [n] * (n % 3)} if n % 7 else None for n in range(400)
            ],
            "kind": pa.array([f"k{n // 50}" for n in range(400)]).dictionary_encode(),
            "raw": pa.array(NUMBERS, pa.large_binary()),
            "at": pa.array(range(400), pa.timestamp("ms")),
        }
    )
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=30)
    keep = table.column_names[1:]
    hfplug.tokenize(
        tmp_path / "a.parquet", tiny, out, keep=keep, min_shards=3, workers=1, **options
    )
    rows = sorted(pq.read_table(out).to_pylist(), key=lambda row: row["id"])
    assert list(rows[0]) == ["input_ids", *keep]
    for row, original in zip(rows, table.to_pylist(), strict=True):
        assert row == {"input_ids": tiny_ids(original.pop("text") or "")[:-1], **original}


def save_arrow(path, table):
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table, 7)
    return path


@pytest.mark.parametrize(
    ("kind", "wrap"),
    [
        (pa.binary_view(), str.encode),
        (pa.large_list(pa.string_view()), lambda text: [text]),
        (pa.list_(pa.string_view(), 2), lambda text: [text, None]),
        (pa.struct({"urls": pa.list_(pa.string_view())}), lambda text: {"urls": [text]}),
        (pa.map_(pa.string(), pa.string_view()), lambda text: [("url", text)]),
    ],
)
def test_kept_views_are_shuffled_too(tmp_path, out, tiny, kind, wrap):
    texts = NUMBERS[:20]
    table = pa.table({"text": texts, "meta": pa.array(map(wrap, texts), kind)})
    source = save_arrow(tmp_path / "a.arrow", table)
    hfplug.tokenize(source, tiny, out, keep=["text", "meta"], shuffle=True, workers=1)
    rows = pq.read_table(out, columns=["text", "meta"]).to_pylist()
    assert sorted(rows, key=lambda row: int(row["text"])) == table.to_pylist()


def test_a_kept_type_that_parquet_lacks_is_refused_before_any_work(tmp_path, out, tiny):
    table = pa.table({"text": ["1"], "age": pa.array([(1, 2, 3)], pa.month_day_nano_interval())})
    with pytest.raises(SourceError, match="Parquet cannot hold column 'age'"):
        hfplug.tokenize(save_arrow(tmp_path / "a.arrow", table), tiny, out, keep=["age"])
    assert not out.exists()


def test_a_stream_with_other_kept_values_is_not_the_same(out, tiny):
    hfplug.tokenize([{"text": "1", "id": 1}], tiny, out, keep=["id"])
    with pytest.raises(OutputError, match="a stream with other documents"):
        hfplug.tokenize([{"text": "1", "id": 2}], tiny, out, keep=["id"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": ["text"], "format": "megatron"}, "nothing but ids"),
        ({"return_labels": True, "format": "nanogpt"}, "nothing but ids"),
        ({"keep": ["text"], "block_size": 8}, "`keep=` or `block_size=`"),
        ({"keep": ["input_ids"]}, "its own column 'input_ids'"),
        ({"keep": ["url"]}, "no column 'url'"),
        ({"compression": "zstd", "format": "datatrove"}, "must be none for datatrove"),
        ({"block_size": 0}, "must be from 1"),
        ({"block_size": 2**31, "format": "megatron"}, "must be from 1"),
        ({"validation": 1}, "below 1"),
        ({"validation": float("nan")}, "below 1"),
        ({"min_tokens": -1}, "cannot be negative"),
        ({"block_size": 8, "overflow": "drop"}, "cut into blocks without loss"),
        ({"max_length": 8, "overflow": "split"}, "one of error, drop here"),
        ({"drop_unlabeled": True}, "needs `return_labels=True`"),
        ({"shuffle": True, "seed": -1}, "cannot be negative"),
    ],
)
def test_options_are_refused_before_any_work(source, out, gpt2, options, message):
    with pytest.raises(ValueError, match=message):
        hfplug.tokenize(source, gpt2, out, **options)
    assert not out.exists()


@pytest.mark.filterwarnings("ignore:.*rows have no label")
class TestChats:
    CHATS = [
        [{"role": "user", "content": f"What is {n}?"}, {"role": "assistant", "content": f" {n}."}]
        for n in range(12)
    ] + [[{"role": "user", "content": "Anyone?"}]]

    @pytest.fixture
    def tok(self):
        from transformers import PreTrainedTokenizerFast

        path = str(references.tokenizer_path("gpt2"))
        return PreTrainedTokenizerFast(
            tokenizer_file=path, eos_token="<|endoftext|>", chat_template=TEMPLATE
        )

    @pytest.fixture
    def expected(self, tok):
        """Each chat's pairs of id and label, with one end-of-text id."""
        rows = []
        for chat in self.CHATS:
            row = tok.apply_chat_template(chat, return_dict=True, return_assistant_tokens_mask=True)
            pairs = zip(row["input_ids"], row["assistant_masks"], strict=True)
            rows.append([(each, each if is_label else -100) for each, is_label in pairs])
        rows[-1].append((GPT2_EOS, -100))  # the others end with it already
        return rows

    def written(self, tok, out, chats=CHATS, **options):
        hfplug.tokenize(chats, tok, out, return_labels=True, append_eos=True, **options)
        rows = [list(zip(*row.values(), strict=True)) for row in pq.read_table(out).to_pylist()]
        assert pq.read_table(out).schema.types == [pa.list_(pa.int32())] * 2
        assert [list(zip(r.ids, r.labels, strict=True)) for r in open_output(out).rows()] == rows
        return rows

    def test_labels_are_those_of_transformers(self, tok, tmp_path, expected):
        assert self.written(tok, tmp_path / "a") == expected
        assert sorted(self.written(tok, tmp_path / "c", shuffle=True)) == sorted(expected)

    def packed(self, tok, out, chats=CHATS, **options):
        """The result, and each sequence of the blocks as pairs of id and label."""
        result = hfplug.tokenize(chats, tok, out, return_labels=True, **options)
        sequences = []
        for block in pq.read_table(out).to_pylist():
            assert list(block) == ["input_ids", "labels", "position_ids", "seq_lengths"]
            assert len(block["input_ids"]) <= options["block_size"]
            assert block["position_ids"] == [n for k in block["seq_lengths"] for n in range(k)]
            pairs = zip(block["input_ids"], block["labels"], strict=True)
            sequences += [list(islice(pairs, length)) for length in block["seq_lengths"]]
        return result, sorted(sequences)

    def test_chats_stay_whole_in_blocks(self, tok, tmp_path, expected, monkeypatch):
        monkeypatch.setattr(shard_writer, "_BUFFER_IDS", 1)
        monkeypatch.setattr(shard_writer, "_BUFFER_BLOCKS", 2)
        result, sequences = self.packed(tok, tmp_path / "a", block_size=30)
        assert (sequences, result.dropped) == (sorted(expected), 0)
        assert result.blocks == len(pq.read_table(tmp_path / "a")) < len(expected)
        small_batches(monkeypatch, rows=1)
        self.packed(tok, tmp_path / "b", block_size=30)
        assert contents(tmp_path / "a") == contents(tmp_path / "b")
        hfplug.mix(tmp_path / "a", tmp_path / "mixed", workers=1)
        rows = pq.read_table(tmp_path / "mixed").to_pylist()
        assert sorted(list(zip(*row.values(), strict=True)) for row in rows) == sequences

    def test_a_chat_that_fits_no_block_needs_overflow(self, tok, tmp_path, expected):
        with pytest.raises(SourceError, match="row 0.* has 13 ids.*`overflow="):
            self.packed(tok, tmp_path / "a", block_size=12)
        chats = [*self.CHATS, [self.CHATS[0][0], {"role": "assistant", "content": " 1" * 20}]]
        run = partial(self.packed, tok, chats=chats, block_size=20)
        result, sequences = run(tmp_path / "drop", overflow="drop")
        assert (sequences, result.too_long, result.dropped) == (sorted(expected), 1, 31)
        result, sequences = run(tmp_path / "truncate", overflow="truncate")
        assert (len(sequences), result.dropped) == (len(chats), 11)
        result, sequences = run(tmp_path / "split", overflow="split")
        assert (len(sequences), result.dropped) == (len(chats) + 1, 0)

    def test_rows_without_a_label_are_reported_or_left_out(self, tok, tmp_path, expected):
        with pytest.warns(UserWarning, match="1 of 13 rows have no label"):
            hfplug.tokenize(self.CHATS, tok, tmp_path / "a", return_labels=True)
        assert self.written(tok, tmp_path / "b", drop_unlabeled=True) == expected[:-1]

    @pytest.mark.parametrize("drop", [False, True])
    def test_a_corpus_with_no_label_is_an_error(self, tok, out, drop):
        with pytest.raises(OutputError, match="None of the 1 row.* has a label"):
            self.written(tok, out, chats=self.CHATS[-1:], drop_unlabeled=drop)
        assert (out / "UNFINISHED.parquet").exists()

    def test_a_mix_knows_of_labels_that_truncation_cuts_off(self, tok, tmp_path, out, expected):
        self.written(tok, out)
        mix = partial(hfplug.mix, out, overflow="truncate", workers=1)
        assert mix(tmp_path / "a", block_size=12).unlabeled == 1
        first_label = [label != -100 for _, label in expected[0]].index(True)
        with pytest.raises(OutputError, match="None of the 13 row.* has a label"):
            mix(tmp_path / "b", block_size=first_label)

    def test_completions_get_labels_unasked(self, tok, tmp_path):
        rows = [{"prompt": "The sky is", "completion": " blue."}]
        [row] = pq.read_table(hfplug.tokenize(rows, tok, tmp_path / "a").folder).to_pylist()
        assert tok.decode([i for i in row["labels"] if i != -100]) == " blue.<|endoftext|>"
        plain = hfplug.tokenize(rows, tok, tmp_path / "b", return_labels=False)
        assert pq.read_table(plain.folder).to_pylist() == [{"input_ids": row["input_ids"]}]

    @pytest.mark.parametrize("first", ["", '{"prompt": null, "completion": null}', "broken"])
    def test_completions_after_a_file_without_any_get_labels(self, tok, tmp_path, out, first):
        (folder := tmp_path / "data").mkdir()
        (folder / "a.jsonl").write_text(first)
        (folder / "b.jsonl").write_text('{"prompt": "The sky is", "completion": " blue."}')
        hfplug.tokenize(folder, tok, out, skip_bad=True, workers=1)
        labels = pq.read_table(out)["labels"].to_pylist()[-1]
        assert tok.decode([i for i in labels if i != -100]) == " blue.<|endoftext|>"

    def test_completions_after_other_rows_need_a_choice(self, tok, tmp_path):
        paths = [tmp_path / "a.jsonl", tmp_path / "b.jsonl"]
        paths[0].write_text(json.dumps({"messages": self.CHATS[0]}))
        paths[1].write_text('{"prompt": "The sky is", "completion": " blue."}')
        run = partial(hfplug.tokenize, paths, tok, workers=1)
        with pytest.raises(SourceError, match="b.jsonl.*`return_labels=True`"):
            run(tmp_path / "a")
        rows = pq.read_table(run(tmp_path / "b", return_labels=True).folder)["labels"].to_pylist()
        trained = [tok.decode([i for i in row if i != -100]) for row in rows]
        assert trained == [" 0.<|endoftext|>", " blue.<|endoftext|>"]
        assert run(tmp_path / "c", return_labels=False).documents == 2

    def test_chats_among_texts_keep_their_special_tokens(self, tok, out):
        rows = ["<|endoftext|>", self.CHATS[0]]
        hfplug.tokenize(rows, tok, out, split_special_tokens=True, workers=1)
        assert read_folder(out, "parquet") == [
            tok(rows[0], split_special_tokens=True)["input_ids"],
            tok.apply_chat_template(rows[1], return_dict=True)["input_ids"],
        ]

    @pytest.mark.parametrize("suffix", ["jsonl", "strings.jsonl", "json", "csv", "parquet"])
    def test_a_system_column_in_any_letter_case(self, tok, tmp_path, out, suffix):
        chat, path = self.CHATS[0], tmp_path / f"chats.{suffix}"
        stored = json.dumps(chat) if suffix in ("strings.jsonl", "csv") else chat
        names = ["System", "SYSTEM " if "json" in suffix else "System"]  # as in joined files
        rows = [{"Messages": stored, name: f"Be {n}."} for n, name in enumerate(names)]
        if "json" in suffix:
            path.write_text(
                json.dumps(rows) if suffix == "json" else "\n".join(map(json.dumps, rows))
            )
        else:
            (pq.write_table if suffix == "parquet" else write_csv)(pa.Table.from_pylist(rows), path)
        chats = [[{"role": "system", "content": f"Be {n}."}, *chat] for n in range(2)]
        expected = tok.apply_chat_template(chats, return_dict=True)["input_ids"]
        assert read_folder(hfplug.tokenize(path, tok, out).folder, "parquet") == expected
        assert hfplug.stats(path, tok, workers=1).tokens == sum(map(len, expected))

    def test_the_turns_of_a_chat_are_held_out_together(self, tok, out):
        chats = [
            {"messages": chat + self.CHATS[0], "n": n} for n, chat in enumerate(self.CHATS[:-1])
        ]
        options = {"split_turns": True, "validation": 0.5, "keep": "n", "target_bytes": 100}
        assert hfplug.tokenize(chats, tok, out, return_labels=True, **options).documents == 24
        train, validation = (
            {n for path in out.glob(split) for n in pq.read_table(path)["n"].to_pylist()}
            for split in ("train*", "validation*")
        )
        assert train and validation and not train & validation

    def test_plain_text_has_no_labels(self, tok, source, out):
        with pytest.raises(SourceError, match="holds plain text"):
            hfplug.tokenize(source, tok, out, return_labels=True)

    def test_every_token_of_a_template_counts_as_an_option(self, tok, out):
        hfplug.tokenize(self.CHATS, tok, out)
        other = type(tok)(
            tokenizer_object=tok.backend_tokenizer, eos_token=tok.eos_token, chat_template=TEMPLATE
        )
        other.sep_token = tok.eos_token
        with pytest.raises(OutputError, match="chat_template was"):
            hfplug.tokenize(self.CHATS, other, out)


def test_the_example(capsys, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    runpy.run_path(str(Path(__file__).parents[3] / "examples" / "corpus_output.py"))
    assert "validation: Dataset" in capsys.readouterr().out
