"""The constructors of TRL's trainers, with and without `hfplug.patch()`, on a tiny model.

Each turn is the first call in a new process, on a dataset that is read from disk. TRL alone is
timed on a share of the rows: the time of a few rows is its fixed cost, and the rest is scaled up.
The datasets that both sides prepare of that share are compared first.
"""

import random
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import datasets
import transformers
import trl
import xxhash

import hfplug
from benchmarks import harness
from benchmarks.fresh import in_fork

TRAINERS = {name: getattr(trl, f"{name}Trainer") for name in ("SFT", "DPO", "KTO", "Reward")}
CHAT_CHARACTERS = 2000
FEW_ROWS = 8


def cut_chats(text: str, count: int) -> Iterator[list[dict[str, str]]]:
    """Chats of one to four exchanges. No two share any text, so a short text gives short chats."""
    draw, size = random.Random(0), min(CHAT_CHARACTERS, len(text) // count)
    for start in range(0, size * count, size):
        roles = ["user", "assistant"] * draw.randint(1, 4)
        cuts = [start, *sorted(draw.sample(range(start + 1, start + size), len(roles) - 1))]
        parts = zip(roles, cuts, [*cuts[1:], start + size], strict=True)
        yield [{"role": role, "content": text[first:last]} for role, first, last in parts]


def row_for(trainer: str, number: int, chat: list[dict[str, str]]) -> dict[str, Any]:
    if trainer == "SFT":
        return {"messages": chat}
    if trainer == "KTO":
        return {"prompt": chat[:-1], "completion": chat[-1:], "label": bool(number % 2)}
    answer = chat[-1]["content"]
    halves = answer[: len(answer) // 2], answer[len(answer) // 2 :]
    chosen, rejected = ([{"role": "assistant", "content": half}] for half in halves)
    return {"prompt": chat[:-1], "chosen": chosen, "rejected": rejected}


def load_tokenizer(name: str, template: str | None) -> Any:
    if Path(name).is_file():
        ends = dict.fromkeys(("eos_token", "pad_token"), "<|endoftext|>")
        tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=name, **ends)
    else:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    if template:
        file = Path(trl.__file__).with_name("chat_templates") / f"{template}.jinja"
        tokenizer.chat_template = file.read_text()
    return tokenizer


def tiny_model(tokenizer: Any, head: str = "CausalLM") -> Any:
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2, "num_labels": 1}
    config = transformers.LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=1, **sizes)
    return getattr(transformers, f"LlamaFor{head}")(config)


def construct(
    trainer: str, rows: Any, patched: bool, tokenizer: tuple[str, str | None], compares: bool
) -> tuple[float, str]:
    """The constructor's seconds, and a digest of its dataset."""
    warnings.simplefilter("error", hfplug.errors.FallbackWarning)
    datasets.disable_progress_bars()
    if patched:
        hfplug.patch()
    loaded = load_tokenizer(*tokenizer)
    model = tiny_model(loaded, "SequenceClassification" if trainer == "Reward" else "CausalLM")
    others = {"ref_model": tiny_model(loaded)} if trainer in ("DPO", "KTO") else {}
    with tempfile.TemporaryDirectory() as folder:
        rows.save_to_disk(folder)
        rows = datasets.load_from_disk(folder)
        config = getattr(trl, f"{trainer}Config")(folder, use_cpu=True, bf16=False)
        start = time.perf_counter()
        made = TRAINERS[trainer](
            model, args=config, train_dataset=rows, processing_class=loaded, **others
        )
        seconds = time.perf_counter() - start
        shown = repr(made.train_dataset[:]) if compares else ""
        return seconds, xxhash.xxh64_hexdigest(shown.encode())


def compare(trainer: str, sizes: dict[int, Any], share: int, tokenizer: Any) -> list[list[Any]]:
    table = []
    for count, chats in sizes.items():
        made = [row_for(trainer, number, chat) for number, chat in enumerate(chats)]
        rows, part, few = (datasets.Dataset.from_list(made[:n]) for n in (count, share, FEW_ROWS))
        slow, expected = in_fork(construct, trainer, part, False, tokenizer, True)
        if in_fork(construct, trainer, part, True, tokenizer, True)[1] != expected:
            raise SystemExit(f"{trainer}Trainer gets another dataset under hfplug.patch().")
        fixed = in_fork(construct, trainer, few, False, tokenizer, False)[0]
        slow = fixed + (slow - fixed) * (count - FEW_ROWS) / (len(part) - FEW_ROWS)
        fast = in_fork(construct, trainer, rows, True, tokenizer, False)[0]
        characters = sum(len(message["content"]) for message in chats[0])
        table.append([f"{trainer}Trainer", count, characters, slow, fast, slow / fast])
    return table


def main() -> None:
    parser = harness.argument_parser(__doc__, tokenizers=["HuggingFaceTB/SmolLM2-135M-Instruct"])
    parser.add_argument("--template", help="one of TRL's, in place of the tokenizer's own")
    parser.add_argument("--trainers", nargs="+", choices=list(TRAINERS), default=list(TRAINERS))
    parser.add_argument("--chats", nargs="+", type=int, default=[6000, 60_000])
    parser.add_argument("--share", type=int, default=1000, help="the rows that TRL alone gets")
    options = parser.parse_args()
    corpora = (harness.read_corpus(corpus, options.column) for corpus in options.corpora)
    text = "\n".join(document for corpus in corpora for document in corpus.to_pylist())
    sizes = {count: list(cut_chats(text, count)) for count in options.chats}
    for name in options.tokenizers:
        tokenizer = name, options.template
        rows = [r for t in options.trainers for r in compare(t, sizes, options.share, tokenizer)]
        header = ["constructor", "chats", "characters each", "TRL", "patched", "ratio"]
        harness.print_table(header, rows, f"{harness.label(name)}, seconds")


if __name__ == "__main__":
    main()
