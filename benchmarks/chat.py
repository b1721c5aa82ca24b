"""Chats and agent traces: `chat_fn` and `plug` against transformers, and TRL's preparation.

| Job | Rows | hfplug gives | The baseline gives |
|---|---|---|---|
| plain | Chats of 2 to 9 turns and 2 KB | Ids and masks | Ids and masks |
| calls | Traces of 1 to 4 calls, each with its own tools | Ids and labels | Ids |
| long | The same with 30 to 50 calls | Ids and labels | Ids |
| trl | As plain | A dataset in `SFTTrainer` | The same |
| growth | Traces of 20 and of 200 calls | Ids and labels | |

Rows are cut from a corpus, and no text is used twice. The first round pays for compiling the
template and starting workers, and is shown apart. Ratios are to the baseline's best round, which
takes a share of the rows.

    python -m benchmarks.chat prose.parquet -t qwen3.json --template qwen3_training --job plain
    python -m benchmarks.chat prose.parquet -t qwen3.json --template qwen3 --job long
"""

import gc
import json
import random
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from importlib.util import find_spec
from itertools import count, pairwise
from pathlib import Path
from typing import Any

import datasets
import pyarrow as pa
from transformers import PreTrainedTokenizerFast

import hfplug
from benchmarks import harness

MASK = {"return_assistant_tokens_mask": True}
CHAT_CHARACTERS = 2000
CALLS = {"calls": (1, 4), "long": (30, 50)}
ROWS = {"plain": 6000, "trl": 6000, "calls": 2000, "long": 240, "growth": 200}  # in each round
_COPIES = count()
_CACHE = tempfile.TemporaryDirectory()  # maps write files, as they do after `load_dataset`
Job = Callable[[datasets.Dataset], datasets.Dataset]


class Rows:
    """Makes rows from a text, of which it takes each character once."""

    def __init__(self, text: str) -> None:
        self._text, self._at = text, 0
        self._random = random.Random(0)

    def chat(self) -> dict[str, Any]:
        turns = self._random.randint(2, 9)
        cuts = sorted(self._random.sample(range(1, CHAT_CHARACTERS), turns - 1))
        sizes = [stop - start for start, stop in pairwise([0, *cuts, CHAT_CHARACTERS])]
        roles = ["system"] * (turns % 2) + ["user", "assistant"] * (turns // 2)
        return {"messages": list(map(self._message, roles, sizes))}

    def trace(self, fewest: int, most: int) -> dict[str, Any]:
        """Tools and arguments are JSON strings, as no one Arrow type holds them all."""
        tools = [self._tool() for _ in range(self._random.randint(2, 6))]
        messages = [self._message("system", 200), self._message("user", 300)]
        for number in range(self._random.randint(fewest, most)):
            tool = self._random.choice(tools)["function"]
            arguments = {name: self._take(30) for name in tool["parameters"]["properties"]}
            function = {
                "name": tool["name"],
                "arguments": json.dumps(arguments, ensure_ascii=False),
            }
            call = {"id": f"call{number:05}", "type": "function", "function": function}
            messages.append(self._message("assistant", 150) | {"tool_calls": [call]})
            messages.append(self._message("tool", self._random.randint(100, 1500)))
        return {
            "messages": [*messages, self._message("assistant", 400)],
            "tools": json.dumps(tools),
        }

    def _tool(self) -> dict[str, Any]:
        names = [self._name() for _ in range(self._random.randint(1, 4))]
        properties = {name: {"type": "string", "description": self._take(50)} for name in names}
        parameters = {"type": "object", "properties": properties, "required": names[:1]}
        function = {"name": self._name(), "description": self._take(120), "parameters": parameters}
        return {"type": "function", "function": function}

    def _name(self) -> str:
        return "_".join(re.findall("[a-z]+", self._take(20).lower())) or "name"

    def _message(self, role: str, size: int) -> dict[str, Any]:
        return {"role": role, "content": self._take(size)}

    def _take(self, size: int) -> str:
        self._at += size
        if self._at > len(self._text):
            raise SystemExit("The corpus is too small. Ask for fewer --rows or --rounds.")
        return self._text[self._at - size : self._at]


def dataset(make_row: Callable[[], Any], size: int) -> datasets.Dataset:
    return datasets.Dataset(pa.Table.from_pylist([make_row() for _ in range(size)]))


def through(tokenizer: Any) -> Callable[[Any], Any]:
    """The batched map that people write. One call takes one list of tools."""

    def function(batch: Any) -> Any:
        if "tools" not in batch:
            return tokenizer.apply_chat_template(batch["messages"], return_dict=True, **MASK)
        ids = []
        for chat, tools in zip(batch["messages"], batch["tools"], strict=True):
            chat = [{k: v for k, v in message.items() if v is not None} for message in chat]
            for call in (call for message in chat for call in message.get("tool_calls", ())):
                call["function"]["arguments"] = json.loads(call["function"]["arguments"])
            ids.append(tokenizer.apply_chat_template(chat, json.loads(tools), return_dict=False))
        return {"input_ids": ids}

    return function


def mapping(function: Any) -> Job:
    # A given fingerprint spares both sides the hashing of their tokenizer.
    return lambda ds: ds.map(
        function,
        batched=True,
        remove_columns=ds.column_names,
        cache_file_name=f"{_CACHE.name}/{next(_COPIES)}.arrow",
        new_fingerprint="benchmark",
    )


def with_own_cache(tokenizer: Any) -> Any:
    """Equal tokenizers share their cache of words, so one job would warm it for the next."""
    copy = deepcopy(tokenizer)
    copy.add_tokens(f"<|unused {next(_COPIES)}|>")
    return copy


def chat_fn(tokenizer: Any, **options: Any) -> Job:
    ours = hfplug.Tokenizer.from_hf(with_own_cache(tokenizer), strict=True)
    return mapping(hfplug.chat_fn(ours, **options))


def preparation(tokenizer: Any, folder: str) -> dict[str, Job]:
    """All that `SFTTrainer` does before it trains, with a model that costs nothing."""
    import transformers
    import trl

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=1, **sizes)
    model = transformers.LlamaForCausalLM(config)

    def prepare(ds: datasets.Dataset, **options: Any) -> datasets.Dataset:
        arguments = trl.SFTConfig(folder, use_cpu=True, bf16=False, **options)
        trainer = trl.SFTTrainer(model, arguments, train_dataset=ds, processing_class=tokenizer)
        return trainer.train_dataset.select_columns(["input_ids", "labels"])

    def after_chat_fn(**options: Any) -> Job:
        ready = chat_fn(tokenizer, return_labels=True, truncation=True, max_length=1024)
        return lambda ds: prepare(ready(ds), **options)

    return {
        "chat_fn, then SFTTrainer(max_length=None)": after_chat_fn(max_length=None),
        "chat_fn, then SFTTrainer": after_chat_fn(),
        "SFTTrainer": lambda ds: prepare(ds, assistant_only_loss=True),
    }


def timed(job: Job, ds: datasets.Dataset) -> tuple[pa.Table, float]:
    """The result, and the rows in a second."""
    gc.collect()  # or one job would pay for the garbage of another
    began = time.perf_counter()
    result = job(ds)
    speed = len(ds) / (time.perf_counter() - began)
    return result.with_format("arrow")[:], speed


def compare(jobs: dict[str, Job], rounds: list[datasets.Dataset], share: float) -> Iterator[Any]:
    """The last job is the baseline, which the others must equal. So it warms nothing for them."""
    *others, baseline = jobs
    speeds: dict[str, list[float]] = {name: [] for name in jobs}
    for ds in rounds:
        sample = ds.select(range(max(int(len(ds) * share), 1)))
        results = {
            name: timed(job, sample if name == baseline else ds) for name, job in jobs.items()
        }
        right = results[baseline][0]
        for name in others:
            found = results[name][0][: len(right)]
            if not all(found[c].cast(right[c].type).equals(right[c]) for c in right.column_names):
                raise SystemExit(f"{name} differs from the baseline")
        for name, (_, speed) in results.items():
            speeds[name].append(speed)
    best = max(speeds[baseline])
    for name, (first, *later) in speeds.items():
        warm = max(later, default=None)
        yield [name, first, warm, first / best, warm and warm / best]


def growth(job: Job, rows: Rows, size: int, rounds: int) -> Iterator[Any]:
    """Both lengths get as much text in each round, after a round that starts the workers."""
    job(dataset(partial(rows.trace, 20, 20), size))
    speeds: dict[int, list[float]] = {20: [], 200: []}
    for _ in range(rounds):
        for calls, found in speeds.items():
            ds = dataset(partial(rows.trace, calls, calls), max(size * 20 // calls, 1))
            found.append(timed(job, ds)[1])
    for calls, found in speeds.items():
        yield [calls, 1000 / max(found), max(speeds[20]) / max(found)]


def main() -> None:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--template", required=True, help="the name of one of TRL's")
    parser.add_argument("--job", choices=list(ROWS), default="plain")
    parser.add_argument("--rows", type=int, help="in each round")
    parser.add_argument("--share", type=float, default=0.25, help="of the rows, for the baseline")
    args = parser.parse_args()
    if len(args.tokenizers) > 1:
        parser.error("give one tokenizer, as a process has only one first call")
    datasets.disable_progress_bars()
    rows = Rows("\n\n".join(harness.read_corpus(args.corpora[0], args.column).to_pylist()))
    size = args.rows or ROWS[args.job]
    folder = Path(find_spec("trl").origin).parent / "chat_templates"
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_file=str(harness.tokenizer_file(args.tokenizers[0])),
        chat_template=(folder / f"{args.template}.jinja").read_text("utf-8"),
    )
    first, second = list(tokenizer.get_added_vocab())[:2]
    tokenizer.add_special_tokens({"bos_token": first, "eos_token": second})
    title = f"{harness.label(args.tokenizers[0])}, {args.template}, {args.job}"
    if args.job == "growth":
        table = growth(chat_fn(tokenizer, return_labels=True), rows, size, args.rounds)
        harness.print_table(["Calls", "ms a trace", "Times as long"], table, title)
        return
    make_row = partial(rows.trace, *CALLS[args.job]) if args.job in CALLS else rows.chat
    rounds = [dataset(make_row, size) for _ in range(args.rounds)]
    with tempfile.TemporaryDirectory() as scratch:
        if args.job == "trl":
            jobs = preparation(tokenizer, scratch)
        else:
            options = {"return_labels": True} if args.job in CALLS else MASK
            jobs = {"chat_fn": chat_fn(tokenizer, **options)}
            if args.job == "plain":
                jobs["plugged"] = mapping(through(hfplug.plug(with_own_cache(tokenizer))))
            jobs["apply_chat_template"] = mapping(through(tokenizer))
        header = ["Job", "First, rows/s", "Warm, rows/s", "First, times", "Warm, times"]
        harness.print_table(header, compare(jobs, rounds, args.share), title)


if __name__ == "__main__":
    main()
