"""A small corpus with empty documents at both ends, in each kind of source."""

import json

import pyarrow as pa
import pyarrow.parquet as pq

TEXTS = [
    "",
    *(f"Document {n}: naïve 世界 <|endoftext|>\n" * (n % 5) for n in range(40)),
    " ",
    "",
]
GPT2_EOS = 50256


def save_jsonl(path, texts):
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return path


def save_parquet(path, texts, rows=3):
    pq.write_table(pa.table({"text": pa.array(texts, pa.string())}), path, row_group_size=rows)
    return path


def save_numbers(path, numbers):
    path.parent.mkdir(parents=True, exist_ok=True)
    return save_jsonl(path, map(str, numbers))


def numbers_in(rows):
    """The documents that the tokenizer `tiny` gave these rows for."""
    return [int("".join(str(each - 3) for each in row if each)) for row in rows]
