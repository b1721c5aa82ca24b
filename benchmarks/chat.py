"""Chats with assistant masks: `chat_fn` and `plug` against transformers, and TRL's preparation.

The chats have 2 to 9 turns and about 2 KB, and are cut from a corpus. No text is used twice: each
round has its own chats. The first round pays for compiling templates and starting workers, and is
shown apart. Ratios are to the baseline's best round.

    python -m benchmarks.chat prose.parquet -t llama3.json qwen3.json \\
        --templates llama3_training qwen3_training
"""

import gc
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from copy import deepcopy
from importlib.util import find_spec
from itertools import count, islice
from pathlib import Path
from typing import Any

import datasets
import pyarrow as pa
from transformers import PreTrainedTokenizerFast

import hfplug
from benchmarks import harness

MASK = {"return_assistant_tokens_mask": True}
CHAT_CHARACTERS = 2000
_COPIES = count()
Job = Callable[[datasets.Dataset], datasets.Dataset]


def cut_chats(text: str, with_tools: bool) -> Iterator[dict[str, Any]]:
    """With tools, each row has its own, so that no compiled template serves twice."""
    generator = random.Random(0)
    for start in range(0, len(text) - CHAT_CHARACTERS, CHAT_CHARACTERS):
        turns = generator.randint(2, 9)
        cuts = [0, *sorted(generator.sample(range(1, CHAT_CHARACTERS), turns - 1)), CHAT_CHARACTERS]
        roles = ["system"] * (turns % 2) + ["user", "assistant"] * (turns // 2)
        messages: list[dict[str, Any]] = [
            {"role": role, "content": text[start + first : start + last]}
            for role, first, last in zip(roles, cuts, cuts[1:], strict=False)
        ]
        if not with_tools:
            yield {"messages": messages}
            continue
        function = {"name": f"search_{start}", "arguments": {"query": text[start : start + 20]}}
        call = {"role": "assistant", "content": "", "tool_calls": [{"function": function}]}
        messages[-1:-1] = [call, {"role": "tool", "content": "Nothing found."}]
        yield {"messages": messages, "tools": [{"function": {"name": function["name"]}}]}


def through(tokenizer: Any) -> Callable[[Any], Any]:
    """The batched map that people write. One call takes one list of tools."""

    def function(batch: Any) -> Any:
        if "tools" not in batch:
            return tokenizer.apply_chat_template(batch["messages"], return_dict=True, **MASK)
        rows = [
            tokenizer.apply_chat_template(chat, tools, return_dict=True, **MASK)
            for chat, tools in zip(batch["messages"], batch["tools"], strict=True)
        ]
        return {name: [row[name] for row in rows] for name in rows[0]}

    return function


def mapping(function: Any) -> Job:
    # A given fingerprint spares both sides the hashing of their tokenizer.
    return lambda ds: ds.map(
        function, batched=True, remove_columns=ds.column_names, new_fingerprint="benchmark"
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
        "SFTTrainer": lambda ds: prepare(ds, assistant_only_loss=True),
        "chat_fn, then SFTTrainer(max_length=None)": after_chat_fn(max_length=None),
        "chat_fn, then SFTTrainer": after_chat_fn(),
    }


def compare(jobs: dict[str, Job], chats: list[Any], rounds: int) -> Iterator[list[Any]]:
    """The first job is the baseline, which the others must equal."""
    size = len(chats) // rounds
    speeds: dict[str, list[float]] = {name: [] for name in jobs}
    for start in range(0, size * rounds, size):
        ds, right = datasets.Dataset(pa.Table.from_pylist(chats[start : start + size])), None
        for name, job in jobs.items():
            gc.collect()  # or one job would pay for the garbage of another
            began = time.perf_counter()
            result = job(ds)
            speeds[name].append(size / (time.perf_counter() - began))
            found = result.with_format("arrow")[:]
            right = found if right is None else right
            if not all(found[c].cast(right[c].type).equals(right[c]) for c in right.column_names):
                raise SystemExit(f"{name} differs from the baseline")
    baseline = max(next(iter(speeds.values())))
    for name, (first, *later) in speeds.items():
        warm = max(later, default=None)
        yield [name, first, warm, first / baseline, warm and warm / baseline]


def main() -> None:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--templates", nargs="+", required=True, help="TRL's, one a tokenizer")
    parser.add_argument("--chats", type=int, default=6000, help="in each round")
    parser.add_argument("--job", choices=["plain", "tools", "trl"], default="plain")
    args = parser.parse_args()
    datasets.disable_progress_bars()
    text = "\n\n".join(harness.read_corpus(args.corpora[0], args.column).to_pylist())
    chats = list(islice(cut_chats(text, args.job == "tools"), args.chats * args.rounds))
    folder = Path(find_spec("trl").origin).parent / "chat_templates"
    for name, template in zip(args.tokenizers, args.templates, strict=True):
        tokenizer = PreTrainedTokenizerFast(
            tokenizer_file=str(harness.tokenizer_file(name)),
            chat_template=(folder / f"{template}.jinja").read_text("utf-8"),
        )
        first, second = list(tokenizer.get_added_vocab())[:2]
        tokenizer.add_special_tokens({"bos_token": first, "eos_token": second})
        with tempfile.TemporaryDirectory() as scratch:
            jobs = {
                "apply_chat_template": mapping(through(tokenizer)),
                "chat_fn": chat_fn(tokenizer, **MASK),
            }
            if args.job == "plain":
                jobs["plugged"] = mapping(through(hfplug.plug(with_own_cache(tokenizer))))
            if args.job == "trl":
                jobs = preparation(tokenizer, scratch)
            header = ["Job", "First, chats/s", "Warm, chats/s", "First, times", "Warm, times"]
            title = f"{harness.label(name)}, {template}, {args.job}"
            harness.print_table(header, compare(jobs, chats, args.rounds), title)


if __name__ == "__main__":
    main()
