"""Cut long contexts into overlapping windows, and find the answer's tokens in each."""

import datasets
from transformers import AutoTokenizer

import hfplug

MODEL = "FacebookAI/roberta-base"
CONTEXT = (
    "The observatory stands above the cloud line. Its first telescope arrived by mule in 1911, "
    "and a café for visitors opened much later, beside the old water tower."
)
DATA = {
    "question": ["How did the telescope arrive?", "Where is the café?"],
    "context": [CONTEXT, CONTEXT],
    "answer": ["by mule", "beside the old water tower"],
}


def prepare(tokenizer, ds):
    def locate_answers(batch):
        result = tokenizer(
            batch["question"],
            batch["context"],
            truncation="only_second",
            max_length=28,
            stride=8,
            padding="max_length",
            return_overflowing_tokens=True,
        )
        result["start_positions"], result["end_positions"] = [], []
        for row, sample in enumerate(result.pop("overflow_to_sample_mapping")):
            answer = batch["answer"][sample]
            start = batch["context"][sample].index(answer)
            first = result.char_to_token(row, start, sequence_index=1)
            last = result.char_to_token(row, start + len(answer) - 1, sequence_index=1)
            if first is None or last is None:  # not in this window: point at the first token
                first = last = 0
            result["start_positions"].append(first)
            result["end_positions"].append(last)
        return result

    return ds.map(locate_answers, batched=True, remove_columns=ds.column_names)


if __name__ == "__main__":
    tokenizer = hfplug.plug(AutoTokenizer.from_pretrained(MODEL))
    for row in prepare(tokenizer, datasets.Dataset.from_dict(DATA)):
        answer = row["input_ids"][row["start_positions"] : row["end_positions"] + 1]
        print(repr(tokenizer.decode(answer)))
